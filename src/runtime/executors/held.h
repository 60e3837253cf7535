/* A value at the clients that stays in the executor that made it until a member is wanted. */
#ifndef HANSA_RUNTIME_EXECUTORS_HELD_H
#define HANSA_RUNTIME_EXECUTORS_HELD_H

#include "runtime/executor.h"

/* Takes the handle, also on failure; a failed one gives NULL. */
Value *held_value(Executor *executor, Handle handle, Error *error);
/* The handle, borrowed, if that executor holds the value. Otherwise a failed one. */
Handle held_handle(const Value *value, const Executor *executor);

#endif
