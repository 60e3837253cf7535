#include "service/link.h"

#include "base/clock.h"

enum { FIRST_REPORT_SECONDS = 10, PROBE_EVERY_SECONDS = 2, SILENCE_SECONDS = 10 };
/* Waiting for a worker that always misses its deadline then takes at most a tenth of the time. */
enum { DEADLINES_OF_REST = 9 };

typedef struct {
  Patience patience;
  const Link *link;
  Method method;
  const atomic_bool *abandoned;
  double began, next_report, next_probe;
  double limit_seconds;
  Error *error;
} Waiting;

/* Disposing of nothing is harmless at any worker, TFF's own included. */
static bool probe(const Link *link, Limit limit) {
  Link bare = *link;
  bare.health = NULL;
  Error error = {0};
  wire_free(link_call(&bare, METHOD_DISPOSE, &(Wire__Dispose)WIRE__DISPOSE__INIT, limit, &error));
  return error.status != HANSA_UNAVAILABLE;
}

bool link_probe(const Link *link, double seconds) {
  return probe(link, (Limit){.seconds = seconds});
}

static bool check_not_silent(const Link *link, Error *error) {
  return link->health == NULL || !link->health->is_silent ||
         fail(error, HANSA_UNAVAILABLE, "%s has stopped answering", link->label);
}

/* A busy worker still answers a probe, and a stopped one does not. A deadline that is nearer than
 * the probe's end settles the matter by itself. */
static void look_for_life(Waiting *waiting, double waited) {
  const Link *link = waiting->link;
  if (link->health == NULL || waited < waiting->next_probe ||
      waited + SILENCE_SECONDS > waiting->limit_seconds)
    return;
  if (!probe(link, (Limit){SILENCE_SECONDS, waiting->abandoned})) link->health->is_silent = true;
  waiting->next_probe = clock_seconds() - waiting->began + PROBE_EVERY_SECONDS;
}

static bool wait_lasts(Patience *patience) {
  Waiting *waiting = (Waiting *)patience;
  double waited = clock_seconds() - waiting->began;
  if (waited >= waiting->next_report) {
    bool works = waiting->method == METHOD_COMPUTE || waiting->method == METHOD_MASK;
    activity_warn("waiting for %s to %s (%.0f s so far)", waiting->link->label,
                  patience->awaited != NULL ? patience->awaited
                  : works                   ? "finish its part"
                                            : "take a request",
                  waited);
    waiting->next_report *= 2;
  }
  look_for_life(waiting, waited);
  return check_not_silent(waiting->link, waiting->error) &&
         check_cancelled(activity()->cancelled, waiting->error) &&
         check_cancelled(waiting->abandoned, waiting->error);
}

void *link_call(const Link *link, Method method, const void *request, Limit limit, Error *error) {
  Parcel body = {0};
  if (!check_not_silent(link, error) ||
      (body.bytes = packer_pack(&(Packer){.error = error}, request, &body.length)) == NULL)
    return NULL;
  double seconds = limit.seconds > 0 ? limit.seconds : link->deadline_seconds;
  Waiting waiting = {{.lasts = wait_lasts},
                     link,
                     method,
                     limit.abandoned,
                     .began = clock_seconds(),
                     .next_report = FIRST_REPORT_SECONDS,
                     .next_probe = PROBE_EVERY_SECONDS,
                     .limit_seconds = seconds,
                     .error = error};
  Reply reply = {0};
  HansaSpan span = trace_open("Remote", strrchr(method_table[method].path, '/') + 1);
  link->transport->call(link->channel, method_table[method].path, body, seconds, &waiting.patience,
                        &reply);
  trace_close(&span, reply.code == CODE_OK);
  if (reply.code == CODE_DEADLINE && link->health != NULL) {
    link->health->rest_until = clock_seconds() + DEADLINES_OF_REST * seconds;
    link->health->is_silent = true;
  }
  void *response = NULL;
  if (error->status == HANSA_OK && reply.code != CODE_OK)
    error_from_reply(&reply, link->label, error);
  else if (error->status == HANSA_OK &&
           (response = wire_unpack(method_table[method].response, reply.body.bytes,
                                   reply.body.length, error)) == NULL)
    error_add_note(error, "from %s", link->label);
  memory_free(reply.body.bytes);
  return response;
}

static void *run_side(void *state) {
  SideThread *side = state;
  *activity() = side->activity;
  side->run(side->state);
  return NULL;
}

bool side_thread_start(SideThread *side, void (*run)(void *state), void *state) {
  *side = (SideThread){run, state, .activity = *activity()};
  side->is_running = pthread_create(&side->thread, NULL, run_side, side) == 0;
  return side->is_running;
}

void side_thread_finish(SideThread *side) {
  if (side->is_running) pthread_join(side->thread, NULL);
  side->is_running = false;
}

typedef struct {
  void (*task)(void *state, size_t index);
  void *state;
  size_t index;
  SideThread side;
} Turn;

static void run_task(void *state) {
  const Turn *each = state;
  each->task(each->state, each->index);
}

void side_threads_run(size_t count, void (*task)(void *state, size_t index), void *state) {
  Turn *all = count > 1 ? memory_allocate(count, sizeof *all, &(Error){0}) : NULL;
  for (size_t i = 0; i < count; i++) {
    if (all != NULL) all[i] = (Turn){task, state, .index = i};
    if (all == NULL || !side_thread_start(&all[i].side, run_task, &all[i])) task(state, i);
  }
  for (size_t i = 0; all != NULL && i < count; i++) side_thread_finish(&all[i].side);
  memory_free(all);
}
