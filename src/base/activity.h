/* What surrounds a thread's work: who may cancel it, and who watches it. It follows a call through
 * a stack of executors, a user's own among them, without their help. */
#ifndef HANSA_BASE_ACTIVITY_H
#define HANSA_BASE_ACTIVITY_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/secret.h"

/* Where the values that a program prints go. With no `show` they go nowhere, as at a site or a
 * worker, whose log is not the caller's to write. */
typedef struct {
  void (*show)(void *state, const char *line); /* called on any thread, several at once */
  void *state;
  const char *occasion; /* optional, such as "round 3" */
  /* Optional: the name of the client at that position, for a printer with an occasion. */
  const char *(*name_client)(const void *names, size_t client);
  const void *names;
  size_t first_client; /* the position in the whole call of this executor's first client */
  size_t client;       /* 1 + the position of the client whose work is running, or 0 */
} Printer;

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
  Printer printer;
  /* Optional: what the caller says of custom placements. See values/cardinality.h. */
  const struct Cardinalities *cardinalities;
  /* Optional: what messages say in place of "client", such as "HOSPITALS 2, DEVICES". */
  const char *participant;
} Activity;

/* The calling thread's. Whoever changes it puts it back. */
Activity *activity(void);
void activity_warn(const char *format, ...) PRINTF_LIKE(1, 2);

/* These surround the work of the executor's client with that index. */
static inline void activity_enter_client(size_t index) {
  Printer *printer = &activity()->printer;
  printer->client = 1 + printer->first_client + index;
}
static inline void activity_leave_client(void) { activity()->printer.client = 0; }
static inline const char *activity_participant(void) {
  return activity()->participant != NULL ? activity()->participant : "client";
}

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
