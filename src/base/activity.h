/* What surrounds a thread's work: who may cancel it, and who watches it. It follows a call through
 * a stack of executors, a user's own among them, without their help. */
#ifndef HANSA_BASE_ACTIVITY_H
#define HANSA_BASE_ACTIVITY_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/secret.h"

typedef struct {
  const HansaTraceProvider *providers;
  size_t provider_count;
  uint64_t span;                   /* the innermost one that is open, or 0 */
  const atomic_bool *cancelled;    /* optional */
  const struct Observer *observer; /* optional: see runtime/observer.h */
  struct NoiseSource *noise;       /* optional: see base/secret.h. A pool's threads share it */
  void (*warn)(void *state, const char *message); /* optional */
  void *warn_state;
  size_t retries; /* of the computation that it is calling */
} Activity;

/* The calling thread's. Whoever changes it puts it back. */
Activity *activity(void);
void activity_warn(const char *format, ...) PRINTF_LIKE(1, 2);

/* The flag may be NULL. */
static inline bool check_cancelled(const atomic_bool *cancelled, Error *error) {
  return cancelled == NULL || !atomic_load_explicit(cancelled, memory_order_relaxed) ||
         fail(error, HANSA_CANCELLED, "the computation was cancelled");
}

/* Fails early if the activity is cancelled. */
bool activity_sleep(double seconds, Error *error);

/* Both names are static. Spans close in reverse order, on the thread that opened them. */
HansaSpan trace_open(const char *scope, const char *name);
/* Gives `ok`. */
bool trace_close(HansaSpan *span, bool ok);

#endif
