/* Factories turn a number of clients into an executor, and keep the last few that they made. */
#ifndef HANSA_RUNTIME_FACTORY_H
#define HANSA_RUNTIME_FACTORY_H

#include "runtime/executors.h"

enum { MAX_CACHED_EXECUTORS = 10, MAX_SUBROUNDS = 1000000 };

/* Thread-safe and reference counted. */
typedef struct Factory Factory;

typedef struct {
  Executor *(*make)(void *state, Engine *engine, size_t client_count, Error *error);
  void (*destroy)(void *state); /* optional */
  void *state;
  bool fresh;     /* make a new executor for every call */
  Factory *inner; /* optional: makes parts of the executors, and is emptied when one is dropped */
} Maker;

/* Takes the maker's state, also on failure. */
Factory *factory_create(Engine *engine, Maker maker, Error *error);
/* Both accept NULL. */
Factory *factory_retain(Factory *factory);
void factory_release(Factory *factory);
bool factory_is_fresh(const Factory *factory);
Executor *factory_executor(Factory *factory, size_t client_count, Error *error);
/* Forgets the executor, or with NULL all of them, so that the next call gets a new one. */
void factory_drop(Factory *factory, const Executor *executor);

typedef enum { STACK_COMPILED, STACK_REFERENCE, STACK_LAYERED, STACK_UNPLACED } StackKind;

/* A zero is no limit. */
typedef struct {
  StackKind kind;
  size_t max_fanout, subrounds, clients_per_thread, max_concurrent_calls;
  bool caching;
  Sizes *sizes;   /* optional; outlives the factory */
  Factory *inner; /* optional: makes the executors that run clients, in place of `kind` */
} Stack;

/* From the top: sizing, caching, subrounds, a tree, and the kind. */
Factory *stack_factory(Engine *engine, const Stack *stack, Error *error);

/* Groups the children, `max_fanout` at a time (0 is all), under composing executors. */
Executor *compose_tree(Engine *engine, Executor *const *children, size_t count, size_t max_fanout,
                       Error *error);

#endif
