/* A bounded memo of what an executor has worked out about the computations that it is given. */
#ifndef HANSA_RUNTIME_EXECUTORS_PREPARED_H
#define HANSA_RUNTIME_EXECUTORS_PREPARED_H

#include <pthread.h>

#include "runtime/executor.h"

enum { MAX_PREPARED = 32 };

/* Gives a value that describes the computation, whose expanded form is `lambda`. Nodes go in the
 * builder's arena, which is the unit's. */
typedef Value *Preparation(Builder *builder, Unit *unit, const Node *lambda);

typedef struct {
  Executor executor;
  pthread_mutex_t lock;
  Value *computations[MAX_PREPARED], *results[MAX_PREPARED];
  size_t next;
} Preparing;

/* The methods' `destroy` is preparing_destroy. */
Executor *preparing_create(const ExecutorMethods *methods, Executor *child, Error *error);
void preparing_destroy(Executor *executor);
Value *preparing_find(Executor *executor, Value *computation, Preparation *prepare, Error *error);

#endif
