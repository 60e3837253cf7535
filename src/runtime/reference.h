/* The plain meaning of IR of any form: no fusion and no threads. Tests hold all else against it. */
#ifndef HANSA_RUNTIME_REFERENCE_H
#define HANSA_RUNTIME_REFERENCE_H

#include "ir/node.h"

/* Calls a closed node of a function type, which must not use `grad`. Checks the argument, which is
 * NULL if there is no parameter. The number of clients is inferred from it, or else is the default.
 * The size of a custom placement is inferred too, or else is the activity's. Locals are evaluated
 * even if nothing uses them. Thread-safe. */
Value *reference_call(const Node *function, Value *argument, size_t default_client_count,
                      Error *error);

/* Sees each call that is bound to a local, and gives the value that stands for its result. */
typedef struct Watcher {
  Value *(*after_call)(struct Watcher *watcher, const Node *call, Value *argument, Value *result,
                       Error *error);
} Watcher;

/* The same for a call-dominant lambda. A local is released after its last use, so that a large
 * function needs about as much memory as its plan does. */
Value *reference_watch(const Node *lambda, Value *argument, Watcher *watcher, Error *error);

#endif
