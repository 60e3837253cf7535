/* Execution contexts: from a computation and an argument to a result, on a factory's executors. */
#ifndef HANSA_RUNTIME_CONTEXT_H
#define HANSA_RUNTIME_CONTEXT_H

#include "runtime/factory.h"
#include "values/cardinality.h"

enum { DEFAULT_ATTEMPTS = 12 };

typedef struct {
  Factory *factory;
  size_t client_count; /* used if the argument does not give the number */
  bool count_is_fixed; /* an argument that gives another is refused */
  size_t attempts;     /* at a call that fails with HANSA_UNAVAILABLE; 0 is the default */
  /* Optional, and borrowed: those of custom placements. An argument must agree with them. */
  const Cardinalities *cardinalities;
} Context;

/* Thread-safe. The argument is NULL if there is no parameter. */
Value *context_invoke(const Context *context, Value *computation, Value *argument, Error *error);

/* Waits before the attempt after this one, 2 ms at first and then twice as long each time, and
 * clears the error. False if that is no passing failure, or the attempts are used up. */
bool retry_after(size_t attempt, size_t attempts, Error *error);

/* A call on a thread of its own, which inherits the activity. Reference counted. */
typedef struct Pending Pending;

/* The context is copied. If `after` is not NULL, its result is the argument. */
Pending *pending_start(const Context *context, Value *computation, Value *argument, Pending *after,
                       Error *error);
/* Whether it has ended, or does within that time. */
bool pending_wait(Pending *pending, double seconds);
/* Waits for the end. */
Value *pending_result(Pending *pending, Error *error);
/* Of the result. */
const Type *pending_type(const Pending *pending);
void pending_cancel(Pending *pending);
/* The last owner cancels the call, and waits for it. Accepts NULL. */
void pending_release(Pending *pending);

#endif
