/* `hansa serve`, and what a rank other than 0 does: both answer a coordinator until it is time to
 * stop. */
#include <unistd.h>

#include "base/clock.h"
#include "commands/command.h"
#include "service/credentials.h"
#include "service/methods.h"
#include "service/modules.h"
#include "service/service.h"
#include "site/local_user.h"
#include "site/log.h"
#include "site/site.h"

enum { MEBIBYTE = 1 << 20 };

typedef struct {
  Job *job;
  Site site;
  Engine *engine;
  Service *service;
  bool admits_own_user; /* and no other, in place of credentials */
  atomic_int port;
  double swept_at;
} Serving;

static bool start(Serving *serving, StoreLimits limits, Error *error) {
  Job *job = serving->job;
  return (serving->engine = engine_create(job->types, option_integer(job->options, OPTION_THREADS),
                                          error)) != NULL &&
         (serving->service = service_create(serving->engine, &serving->site.host, limits, error)) !=
             NULL;
}

static void stop(Serving *serving) {
  service_destroy(serving->service);
  site_destroy(&serving->site);
  engine_destroy(serving->engine);
}

static void handle(void *state, Incoming *incoming, Reply *reply) {
  const Serving *serving = state;
  if (!serving->admits_own_user || local_user_is_own(incoming->caller, serving->port)) {
    service_handle(serving->service, incoming, reply);
    return;
  }
  Error error;
  error_set_code(&error, CODE_DENIED, "with no credentials, a site answers only its own user");
  error_set_hint(&error, "start it with --tls DIR, or with --insecure");
  reply_from_error(&error, reply);
  memory_free(incoming->body.bytes);
}

/* An address has been checked, and holds nothing that JSON would need to escape. */
static void announce(Job *job, int port) {
  const char *address = option_text(job->options, OPTION_LISTEN);
  int host_length = (int)(strrchr(address, ':') - address);
  char text[300], json[300];
  snprintf(text, sizeof text, "Listening on %.*s:%d.", host_length, address, port);
  snprintf(json, sizeof json, "{\"listening\":\"%.*s:%d\"}", host_length, address, port);
  job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = text, .json = json});
}

static bool tick(void *state, int port) {
  Serving *serving = state;
  Job *job = serving->job;
  if (atomic_exchange(&serving->port, port) == 0) announce(job, port);
  if (clock_seconds() - serving->swept_at > 0.1) {
    serving->swept_at = clock_seconds();
    if (service_sweep(serving->service, option_number(job->options, OPTION_IDLE_SECONDS)) > 0)
      site_log(job, "freed the values of a caller who has gone silent");
  }
  return !job->cancelled && !*job->interrupted;
}

static StoreLimits limits_of(const Options *options) {
  size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return (StoreLimits){option_given(options, OPTION_MAX_MEMORY)
                           ? option_integer(options, OPTION_MAX_MEMORY) * MEBIBYTE
                           : machine / 2,
                       .run_seconds = option_number(options, OPTION_MAX_SECONDS)};
}

/* Any user of the machine can reach loopback. A site that trusts its coordinator may be run there
 * with no keys, since it then takes the kernel's word for who is calling. */
static bool choose_admission(Serving *serving, Error *error) {
  const Options *options = serving->job->options;
  if (!option_given(options, OPTION_SITE_DATA) || option_given(options, OPTION_TLS) ||
      option_flag(options, OPTION_INSECURE))
    return true;
  if ((serving->admits_own_user = option_flag(options, OPTION_TRUST_COORDINATOR))) return true;
  error_set(
      error, HANSA_USAGE_ERROR,
      "a site needs credentials, even on loopback, where any user of this machine could call it");
  return fail_hint(error, "give --tls DIR, as docs/deploy.md shows, or for a trial --insecure");
}

bool run_serve(Job *job, Error *error) {
  const Options *options = job->options;
  const char *folder = option_text(options, OPTION_TLS);
  Credentials credentials = {0};
  Serving serving = {.job = job};
  Listener listener = {option_text(options, OPTION_LISTEN),
                       folder != NULL ? &credentials.tls : NULL,
                       option_integer(options, OPTION_MAX_MESSAGE) * MEBIBYTE,
                       handle,
                       tick,
                       &serving};
  const RemoteModule *module =
      address_check(listener.address, folder != NULL || option_flag(options, OPTION_INSECURE),
                    error)
          ? module_remote(error)
          : NULL;
  bool ok = module != NULL && site_check_options(options, error) &&
            choose_admission(&serving, error) &&
            (folder == NULL || credentials_read(&credentials, folder, true, error)) &&
            site_start(&serving.site, job, folder != NULL ? &credentials.roster : NULL, error) &&
            start(&serving, limits_of(options), error) && module->serve(&listener, error);
  stop(&serving);
  credentials_destroy(&credentials);
  return ok;
}

/* A thread of its own would take the rank's core before the reply was sent, and hold up rank 0. */
static void work(void *state) { service_run_deferred(((Serving *)state)->service); }

bool run_rank(Job *job, Error *error) {
  Serving serving = {.job = job};
  site_start_rank(&serving.site, job);
  bool ok = start(&serving, (StoreLimits){SIZE_MAX, INFINITY, .defers_calls = true}, error);
  if (ok) job->mpi->serve(handle, work, &serving);
  stop(&serving);
  return ok;
}
