#include "service/fleet.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "service/remote.h"

enum { HEARTBEAT_SECONDS = 15, PROBE_SECONDS = 2, GREETING_SECONDS = 10, MUSTER_SECONDS = 60 };

static Executor *make_remote(void *link, Engine *engine, size_t client_count, Error *error) {
  return remote_executor(engine, link, client_count, error);
}

/* One that does not answer this either was stopped, and not slow, so it needs no rest. */
static void listen_for(Worker *worker) {
  if (link_probe(&worker->link, PROBE_SECONDS))
    worker->health.is_silent = false;
  else
    worker->health.rest_until = 0;
}

static void beat(void *state) {
  Fleet *fleet = state;
  *activity() = (Activity){.cancelled = &fleet->is_closing};
  for (double last = clock_seconds(); activity_sleep(0.1, &(Error){0});) {
    bool is_due = clock_seconds() - last >= HEARTBEAT_SECONDS;
    for (Worker *worker = fleet->workers; worker < fleet->workers + fleet->count; worker++)
      if (worker->health.is_silent)
        listen_for(worker);
      else if (is_due)
        link_probe(&worker->link, PROBE_SECONDS);
    if (is_due) last = clock_seconds();
  }
}

Fleet *fleet_create(Engine *engine, const Transport *transport, Names addresses, const Tls *tls,
                    double deadline_seconds, Error *error) {
  Fleet *fleet = memory_allocate(1, sizeof *fleet, error);
  if (fleet == NULL) return NULL;
  *fleet = (Fleet){engine, memory_allocate(addresses.count, sizeof(Worker), error),
                   .own = stack_factory(engine, &(Stack){0}, error)};
  bool ok = fleet->workers != NULL && fleet->own != NULL;
  for (size_t i = 0; ok && i < addresses.count; i++) {
    Worker *worker = &fleet->workers[fleet->count++];
    worker->link = (Link){transport, transport->connect(transport, addresses.items[i], tls, error),
                          .deadline_seconds = deadline_seconds};
    snprintf(worker->link.label, sizeof worker->link.label,
             transport->names_sites  ? "site '%s'"
             : transport->is_distant ? "worker %s"
                                     : "rank %s",
             addresses.items[i]);
    if (transport->names_sites)
      snprintf(worker->name, sizeof worker->name, "%s", addresses.items[i]);
    ok = worker->link.channel != NULL &&
         (worker->executors =
              factory_create(engine, (Maker){make_remote, .state = &worker->link}, error)) != NULL;
  }
  if (ok) return fleet;
  fleet_destroy(fleet);
  return NULL;
}

void fleet_destroy(Fleet *fleet) {
  if (fleet == NULL) return;
  fleet->is_closing = true;
  side_thread_finish(&fleet->heartbeat);
  for (size_t i = 0; i < fleet->count; i++) {
    Worker *worker = &fleet->workers[i];
    factory_release(worker->executors);
    if (worker->link.channel != NULL) worker->link.transport->disconnect(worker->link.channel);
  }
  factory_release(fleet->own);
  memory_free(fleet->workers);
  memory_free(fleet);
}

static bool is_ready(const Worker *worker, double seconds) {
  return worker->link.transport->is_ready(worker->link.channel, seconds);
}

static bool take_identity(Worker *worker, const Wire__Identity *identity, Error *error) {
  worker->requires_masking = identity->requires_secure_aggregation;
  worker->has_budget = identity->has_budget;
  worker->min_rows = identity->min_rows;
  if (identity->name[0] == '\0' || worker->link.transport->names_sites) return true;
  if (!site_name_check(identity->name, error))
    return fail_note(error, "from %s", worker->link.label);
  char address[MAX_NAME_BYTES + 10];
  snprintf(address, sizeof address, "%s", strchr(worker->link.label, ' ') + 1);
  snprintf(worker->name, sizeof worker->name, "%s", identity->name);
  snprintf(worker->link.label, sizeof worker->link.label, "site '%s' (%s)", worker->name, address);
  return true;
}

typedef struct {
  Worker *worker;
  Error error;
} Greeting;

/* TFF's own worker does not have the method. */
static void greet(void *greetings, size_t index) {
  Greeting *greeting = (Greeting *)greetings + index;
  Worker *worker = greeting->worker;
  Error *error = &greeting->error;
  double seconds = fmin(GREETING_SECONDS, worker->link.deadline_seconds);
  /* A hub's transport waits for a site by itself, if the job needs that site. */
  bool has_hub = worker->link.transport->names_sites;
  if (!has_hub) is_ready(worker, fmin(GREETING_SECONDS / 2.0, seconds));
  Wire__Identity *identity =
      link_call(&worker->link, METHOD_IDENTIFY, &(Wire__Empty)WIRE__EMPTY__INIT,
                (Limit){.seconds = has_hub ? seconds : GREETING_SECONDS}, error);
  if (identity != NULL) take_identity(worker, identity, error);
  if (identity == NULL && error_code(error) == CODE_UNIMPLEMENTED && !has_hub) *error = (Error){0};
  wire_free(identity);
  if (error->status != HANSA_UNAVAILABLE || error->hint[0] != '\0') return;
  if (strstr(error->message, PAST_DEADLINE) != NULL)
    error_set(error, HANSA_UNAVAILABLE, "%s: no answer came to a greeting", worker->link.label);
  error_set_hint(
      error, has_hub ? "ask its owner to run `hansa site status`, or name the others with --sites"
                     : "check that `hansa serve` runs there and, with --tls, that both ends "
                       "have the same authority and pin each other");
}

bool fleet_greet(Fleet *fleet, size_t least, Error *error) {
  Greeting *greetings = memory_allocate(fleet->count, sizeof *greetings, error);
  if (greetings == NULL) return false;
  for (size_t i = 0; i < fleet->count; i++) greetings[i].worker = &fleet->workers[i];
  side_threads_run(fleet->count, greet, greetings);
  for (size_t i = 0, left = fleet->count; i < fleet->count; i++) {
    const Error *cause = &greetings[i].error;
    if (cause->status == HANSA_OK || error->status != HANSA_OK) continue;
    if (cause->status != HANSA_UNAVAILABLE || --left < least)
      *error = *cause;
    else
      fleet->workers[i].is_out = true, activity_warn("going on without %s", cause->message);
  }
  memory_free(greetings);
  return error->status == HANSA_OK && (side_thread_start(&fleet->heartbeat, beat, fleet) ||
                                       fail(error, HANSA_SYSTEM_ERROR, "cannot start a thread"));
}

static size_t count_ready(Worker *const *chosen, size_t count, bool allows_rest,
                          const Worker **absent) {
  size_t ready = 0;
  for (size_t i = 0; i < count; i++) {
    Worker *worker = chosen[i];
    bool is_out = worker->health.is_silent ||
                  (allows_rest && worker->health.rest_until > clock_seconds()) ||
                  !is_ready(worker, worker->is_out ? 0.002 : 0.2);
    if (is_out != worker->is_out)
      activity_warn("%s %s", worker->link.label, is_out ? "cannot be reached" : "is back");
    if ((worker->is_out = is_out)) *absent = worker;
    ready += !is_out;
  }
  return ready;
}

bool fleet_muster(Worker *const *chosen, size_t count, size_t least, Error *error) {
  const Worker *absent = chosen[0];
  double patience = fmin(MUSTER_SECONDS, absent->link.deadline_seconds),
         end = clock_seconds() + patience;
  for (size_t ready, turn = 0; (ready = count_ready(chosen, count, turn == 0, &absent)) < least;
       turn++) {
    if (turn == 0) activity_warn("waiting up to %g s for %s", patience, absent->link.label);
    if (!activity_sleep(0.05, error)) return false;
    if (clock_seconds() < end) continue;
    error_set(error, HANSA_SYSTEM_ERROR,
              "%s cannot be reached, which leaves %zu where it takes %zu", absent->link.label,
              ready, least);
    return fail_hint(error, "bring it back%s, and carry on with --resume",
                     absent->name[0] != '\0' ? " or lower --min-sites" : "");
  }
  return true;
}

/* This process's own share comes last, since it runs while the others are already at work. */
static Executor *share_out(Fleet *fleet, Worker **ready, Executor **children, size_t client_count,
                           Error *error) {
  size_t count = 0, made = 0;
  for (size_t i = 0; i < fleet->count; i++) ready[i] = &fleet->workers[i];
  if (!fleet_muster(ready, fleet->count, 1, error)) return NULL;
  for (size_t i = 0; i < fleet->count; i++)
    if (!ready[i]->is_out) ready[count++] = ready[i];
  size_t shares = count + fleet->works_too < client_count ? count + fleet->works_too : client_count;
  for (; made < shares; made++) {
    bool is_own = fleet->works_too && made + 1 == shares;
    children[made] =
        factory_executor(is_own ? fleet->own : ready[made]->executors,
                         client_count / shares + (shares - made <= client_count % shares), error);
    if (children[made] == NULL) break;
  }
  Executor *root = made == shares
                       ? compose_tree(fleet->engine, children, shares, fleet->max_fanout, error)
                       : NULL;
  for (size_t i = 0; i < made; i++) executor_release(children[i]);
  return root;
}

static Executor *make_composed(void *state, Engine *engine, size_t client_count, Error *error) {
  (void)engine;
  Fleet *fleet = state;
  if (client_count == 0) return factory_executor(fleet->own, 0, error);
  Worker **ready = memory_allocate(fleet->count, sizeof *ready, error);
  Executor **children = memory_allocate(fleet->count + 1, sizeof *children, error);
  Executor *root = ready != NULL && children != NULL
                       ? share_out(fleet, ready, children, client_count, error)
                       : NULL;
  memory_free((void *)ready);
  memory_free((void *)children);
  return root;
}

Factory *fleet_factory(Fleet *fleet, Error *error) {
  return factory_create(fleet->engine, (Maker){make_composed, .state = fleet, .fresh = true},
                        error);
}
