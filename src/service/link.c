#include "service/link.h"

#include "base/clock.h"

enum { FIRST_REPORT_SECONDS = 10 };

typedef struct {
  Patience patience;
  const Link *link;
  Method method;
  const atomic_bool *abandoned;
  double began, next_report;
  Error *error;
} Waiting;

static bool wait_lasts(Patience *patience) {
  Waiting *waiting = (Waiting *)patience;
  double waited = clock_seconds() - waiting->began;
  if (waited >= waiting->next_report) {
    bool works = waiting->method == METHOD_COMPUTE || waiting->method == METHOD_MASK;
    activity_warn("waiting for %s to %s (%.0f s so far)", waiting->link->label,
                  works ? "finish its part" : "take a request", waited);
    waiting->next_report *= 2;
  }
  return check_cancelled(activity()->cancelled, waiting->error) &&
         check_cancelled(waiting->abandoned, waiting->error);
}

void *link_call(const Link *link, Method method, const void *request, Limit limit, Error *error) {
  Parcel body = {0};
  if ((body.bytes = packer_pack(&(Packer){.error = error}, request, &body.length)) == NULL)
    return NULL;
  Waiting waiting = {{wait_lasts},         link, method, limit.abandoned, clock_seconds(),
                     FIRST_REPORT_SECONDS, error};
  Reply reply = {0};
  HansaSpan span = trace_open("Remote", strrchr(method_table[method].path, '/') + 1);
  link->transport->call(link->channel, method_table[method].path, body,
                        limit.seconds > 0 ? limit.seconds : link->deadline_seconds,
                        &waiting.patience, &reply);
  trace_close(&span, reply.code == CODE_OK);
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
