/* The caller's end of a connection to one worker. */
#ifndef HANSA_SERVICE_LINK_H
#define HANSA_SERVICE_LINK_H

#include <pthread.h>

#include "base/activity.h"
#include "service/methods.h"
#include "service/transport.h"

typedef struct {
  const Transport *transport;
  void *channel;
  char label[2 * MAX_NAME_BYTES + 100]; /* for messages, such as "worker 10.0.0.1:10000" */
  double deadline_seconds;
  struct Health *health; /* NULL unless other workers can take this one's share */
} Link;

/* What calls have shown of a worker, beyond what its connection shows. A stopped process keeps its
 * connections open. */
typedef struct Health {
  atomic_bool is_silent;     /* calls fail at once, until link_probe gets an answer */
  _Atomic double rest_until; /* it missed a deadline, so others come first until then */
} Health;

/* How long one call may take, and what may end it before that. A zero is the link's deadline. */
typedef struct {
  double seconds;
  const atomic_bool *abandoned; /* optional, and heeded beside the activity's flag */
} Limit;

/* Gives the response, for wire_free. A long wait is reported to the activity. */
void *link_call(const Link *link, Method method, const void *request, Limit limit, Error *error);

/* Whether the worker answers within that time a request that asks nothing of it. */
bool link_probe(const Link *link, double seconds);

/* Work on a thread of its own, which inherits the activity. Start from {0}. */
typedef struct {
  void (*run)(void *state);
  void *state;
  Activity activity;
  pthread_t thread;
  bool is_running;
} SideThread;

/* False if no thread can be started. The side thread must not move. */
bool side_thread_start(SideThread *side, void (*run)(void *state), void *state);
void side_thread_finish(SideThread *side);
/* Runs a task for each index, all at once, so that no worker's delay adds to another's. */
void side_threads_run(size_t count, void (*task)(void *state, size_t index), void *state);

#endif
