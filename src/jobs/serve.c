/* `hansa serve`, and what a rank other than 0 does: both answer a coordinator until it is time to
 * stop. */
#include <unistd.h>

#include "base/clock.h"
#include "jobs/command.h"
#include "jobs/site.h"
#include "service/credentials.h"
#include "service/modules.h"
#include "service/service.h"

enum { MEBIBYTE = 1 << 20 };

typedef struct {
  Job *job;
  Site site;
  Engine *engine;
  Service *service;
  bool has_announced;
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
  service_handle(((Serving *)state)->service, incoming, reply);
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
  if (!serving->has_announced) announce(job, port);
  serving->has_announced = true;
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
  bool ok = module != NULL &&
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
  if (ok) job->cluster->serve(handle, work, &serving);
  stop(&serving);
  return ok;
}
