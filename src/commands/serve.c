/* `hansa serve`, and what a rank other than 0 does: both answer a coordinator until it is time to
 * stop. */
#include <unistd.h>

#include "base/activity.h"
#include "base/clock.h"
#include "commands/command.h"
#include "jobs/engine_choice.h"
#include "service/credentials.h"
#include "service/methods.h"
#include "service/modules.h"
#include "service/service.h"
#include "site/joining/dialling.h"
#include "site/joining/saved_flags.h"
#include "site/local_user.h"
#include "site/log.h"
#include "site/site.h"

typedef struct {
  const char *address, *invitation;
  size_t max_message, max_memory, max_seconds, idle_seconds; /* the first two in MiB */
  SiteOptions site;
  ExecutionOptions execution;
} ServeRequest;

static const Option server_options_list[] = {
    {TEXT("listen", "HOST:PORT", "127.0.0.1:10000"), FIELD(ServeRequest, address),
     HELP("Serving", "where to listen; port 0 picks one")},
    {TEXT("join", "INVITATION", NULL), FIELD(ServeRequest, invitation), READS(A_FILE),
     HELP("Serving", "enrol with a hub and dial out to it, in place of listening; later starts "
                     "need only --data and --state")},
    {FLAG("forget-flags"),
     HELP("Serving", "at a site of a hub, do not keep the flags of its last start")},
    {INTEGER("max-message", "1907", 1, MOST_MAX_MESSAGE), FIELD(ServeRequest, max_message),
     HELP("Serving", "the largest request, in MiB")},
    {INTEGER("max-memory", NULL, 1, 1e9), FIELD(ServeRequest, max_memory),
     HELP("Serving", "the MiB that callers' values may take (default: half the machine's)")},
    {INTEGER("max-seconds", "86400", 1, 1e8), FIELD(ServeRequest, max_seconds),
     HELP("Serving", "the longest that one call may run")},
    {INTEGER("idle-seconds", "900", 1, 1e8), FIELD(ServeRequest, idle_seconds),
     HELP("Serving", "free the values of a caller who is silent for this long")},
};
static const OptionGroup server_options = {server_options_list, COUNT_OF(server_options_list)};

static const RequestPart request_parts[] = {{&server_options, 0},
                                            {&approval_options, offsetof(ServeRequest, site)},
                                            {&site_options, offsetof(ServeRequest, site)},
                                            {&example_options, offsetof(ServeRequest, site.data)},
                                            {&reading_options, offsetof(ServeRequest, site.data)},
                                            {&delta_options, offsetof(ServeRequest, site.privacy)},
                                            {&schema_options, offsetof(ServeRequest, site.data)},
                                            {&process_options, offsetof(ServeRequest, execution)},
                                            {&engine_options, offsetof(ServeRequest, execution)},
                                            {0}};

enum { MEBIBYTE = 1 << 20 };

typedef struct {
  Job *job;
  ServeRequest request;
  Site site;
  Engine *engine;
  Service *service;
  bool admits_own_user; /* and no other, in place of credentials */
  atomic_int port;
  double swept_at;
} Serving;

static bool start(Serving *serving, StoreLimits limits, Error *error) {
  Job *job = serving->job;
  const ExecutionOptions *options = &serving->request.execution;
  const char *device = NULL;
  if ((serving->engine = engine_create(job->types, options->threads, error)) == NULL ||
      !engine_choose(serving->engine, job, options, &device, error))
    return false;
  if (device != NULL && job->mpi == NULL)
    job_say(job, HANSA_EVENT_NOTE, "Clients run with %s.", engine_label(options, device).text);
  return (serving->service = service_create(serving->engine, &serving->site.host, limits, error)) !=
         NULL;
}

static void stop(Serving *serving) {
  service_destroy(serving->service);
  site_destroy(&serving->site);
  engine_destroy(serving->engine);
}

static void handle(void *state, Incoming *incoming, Reply *reply) {
  Serving *serving = state;
  if (!serving->admits_own_user || local_user_is_own(incoming->caller, serving->port)) {
    site_handle(&serving->site, serving->service, incoming, reply);
    if (reply->code == CODE_UNAPPROVED) reply->code = CODE_DENIED;
    return;
  }
  Error error;
  error_set_code(&error, CODE_DENIED, "with no credentials, a site answers only its own user");
  error_set_hint(&error, "start it with --tls DIR, or with --insecure");
  reply_from_error(&error, reply);
  memory_free(incoming->body.bytes);
}

/* An address has been checked, and holds nothing that JSON would need to escape. */
void serve_announce(Job *job, const char *address, int port) {
  int host_length = (int)(strrchr(address, ':') - address);
  char text[300], json[300];
  snprintf(text, sizeof text, "Listening on %.*s:%d.", host_length, address, port);
  snprintf(json, sizeof json, "{\"listening\":\"%.*s:%d\"}", host_length, address, port);
  job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = text, .json = json});
}

static bool sweep(void *state) {
  Serving *serving = state;
  Job *job = serving->job;
  if (clock_seconds() - serving->swept_at > 0.1) {
    serving->swept_at = clock_seconds();
    if (service_sweep(serving->service, (double)serving->request.idle_seconds) > 0)
      site_log(job, "freed the values of a caller who has gone silent");
  }
  return !job->cancelled && !*job->interrupted;
}

static bool tick(void *state, int port) {
  Serving *serving = state;
  if (atomic_exchange(&serving->port, port) == 0)
    serve_announce(serving->job, serving->request.address, port);
  return sweep(serving);
}

static StoreLimits limits_of(const ServeRequest *request) {
  size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return (StoreLimits){request->max_memory > 0 ? request->max_memory * MEBIBYTE : machine / 2,
                       .run_seconds = (double)request->max_seconds};
}

/* Any user of the machine can reach loopback. A site that trusts its coordinator may be run there
 * with no keys, since it then takes the kernel's word for who is calling. */
static bool choose_admission(Serving *serving, Error *error) {
  const ServeRequest *request = &serving->request;
  if (request->site.data.paths.count == 0 || request->execution.tls != NULL ||
      request->execution.is_insecure)
    return true;
  if ((serving->admits_own_user = request->site.trusts_coordinator)) return true;
  error_set(
      error, HANSA_USAGE_ERROR,
      "%sa site needs credentials, even on loopback, where any user of this machine could call it",
      request->site.state != NULL ? "this --state has joined no hub, and " : "");
  return fail_hint(error, "give --join an invitation from a hub, or --tls DIR as docs/deploy.md "
                          "shows, or for a trial --insecure");
}

static bool listen_for_calls(Job *job, const Flags *flags, Error *error) {
  Serving serving = {.job = job, .request.site.flags = flags};
  flags_parse(flags, &serving.request);
  const ServeRequest *request = &serving.request;
  const char *folder = request->execution.tls;
  Credentials credentials = {0};
  Listener listener = {request->address,
                       folder != NULL ? &credentials.tls : NULL,
                       request->max_message * MEBIBYTE,
                       handle,
                       tick,
                       .state = &serving};
  const RemoteModule *module =
      address_check(listener.address, folder != NULL || request->execution.is_insecure, error)
          ? module_remote(error)
          : NULL;
  bool ok = module != NULL && site_check_options(&request->site, job->attachments, error) &&
            choose_admission(&serving, error) &&
            (folder == NULL || credentials_read(&credentials, folder, true, error)) &&
            site_start(&serving.site, job, &request->site,
                       folder != NULL ? &credentials.roster : NULL, NULL, error) &&
            start(&serving, limits_of(request), error) && module->serve(&listener, error);
  stop(&serving);
  credentials_destroy(&credentials);
  return ok;
}

static Digest handle_delivery(void *state, Incoming *incoming, Reply *reply) {
  Serving *serving = state;
  return site_handle(&serving->site, serving->service, incoming, reply);
}

static bool check_dialling_flags(const Flags *flags, Error *error) {
  static const char *const of_listening[] = {"listen", "tls", "insecure"};
  for (size_t i = 0; i < COUNT_OF(of_listening); i++)
    if (!flags_check_apart(flags, "join", of_listening[i], error)) return false;
  return flags_check_needs(flags, "join", "state", error) &&
         flags_check_needs(flags, "join", "data", error) &&
         flags_check_needs(flags, "state", "data", error);
}

static bool check_name(const char *given, const Membership *membership, Error *error) {
  if (given == NULL || strcmp(given, membership->name) == 0) return true;
  error_set(error, HANSA_USAGE_ERROR, "the hub knows this site as '%s'", membership->name);
  return fail_hint(error, "leave out --name");
}

/* The data is read before the invitation is used, so that a fault in it costs no invitation. */
static bool dial_out(Job *job, const Flags *given, const char *state, Error *error) {
  Flags flags = {.request = request_parts};
  Serving serving = {.job = job, .request.site.flags = &flags};
  const ServeRequest *request = &serving.request;
  Membership membership = {0};
  Peers peers = {job, &membership, .lock = PTHREAD_MUTEX_INITIALIZER};
  bool ok =
      check_dialling_flags(given, error) && saved_flags_recall(job, state, given, &flags, error);
  if (ok) flags_parse(&flags, &serving.request);
  ok = ok && site_check_options(&request->site, job->attachments, error) &&
       membership_open(&membership, state, request->invitation, error) &&
       check_name(request->site.name, &membership, error) &&
       site_start(&serving.site, job, &request->site, NULL, &peers, error) &&
       saved_flags_write(state, &flags, error) && start(&serving, limits_of(request), error) &&
       dialling_run(&(Dialling){job, &membership, &peers, request->max_message * MEBIBYTE,
                                handle_delivery, sweep, &serving},
                    error);
  stop(&serving);
  peers_destroy(&peers);
  membership_close(&membership);
  flags_destroy(&flags);
  return ok;
}

static bool run_serve(Job *job, const Flags *flags, Error *error) {
  Names state = flags_values(flags, "state");
  bool listens =
      flags_use(flags, "listen") || flags_use(flags, "tls") || flags_use(flags, "insecure");
  if (flags_use(flags, "join") ||
      (state.count > 0 && !listens && membership_exists(state.items[0])))
    return dial_out(job, flags, state.count > 0 ? state.items[0] : NULL, error);
  Activity outer = *activity();
  activity()->warn = job_warn;
  activity()->warn_state = job;
  bool ok = listen_for_calls(job, flags, error);
  *activity() = outer;
  return ok;
}

/* A thread of its own would take the rank's core before the reply was sent, and hold up rank 0. */
static void work(void *state) { service_run_deferred(((Serving *)state)->service); }

bool serve_as_rank(Job *job, const Flags *flags, Error *error) {
  static const RequestPart process_parts[] = {{&process_options, 0}, {&engine_options, 0}, {0}};
  Serving serving = {.job = job};
  flags_parse(&(Flags){process_parts, flags->given}, &serving.request.execution);
  site_start_rank(&serving.site, job);
  bool ok = start(&serving, (StoreLimits){SIZE_MAX, INFINITY, .defers_calls = true}, error);
  if (ok) job->mpi->serve(handle, work, &serving);
  stop(&serving);
  return ok;
}

const Command serve_command = {
    {"serve", "Work for a coordinator, or with --data be a site whose rows stay here",
     "hansa serve --data clinic.csv --label outcome --join clinic.json --state state",
     COMMON("data", "join", "state", "label", "offer", "min-rows", "approve-each")},
    request_parts,
    run_serve};
