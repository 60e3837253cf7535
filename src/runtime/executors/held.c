#include "runtime/executors/held.h"

#include <pthread.h>

typedef struct {
  Executor *executor;
  Handle handle;
  pthread_mutex_t lock;
  Value *members; /* once fetched */
} Held;

static Value *load(void *state, size_t index, Error *error) {
  Held *held = state;
  pthread_mutex_lock(&held->lock);
  if (held->members == NULL)
    held->members = executor_materialise(held->executor, held->handle, error);
  const Value *members = held->members;
  pthread_mutex_unlock(&held->lock);
  return members != NULL ? value_member(members, index, error) : NULL;
}

static void destroy(void *state) {
  Held *held = state;
  value_release(held->members);
  executor_dispose(held->executor, held->handle);
  executor_release(held->executor);
  pthread_mutex_destroy(&held->lock);
  memory_free(held);
}

static const Backing backing = {.load = load, .destroy = destroy};

Value *held_value(Executor *executor, Handle handle, Error *error) {
  Held *held = handle.id != NULL ? memory_allocate(1, sizeof *held, error) : NULL;
  if (held == NULL) {
    executor_dispose(executor, handle);
    return NULL;
  }
  *held = (Held){.executor = executor_retain(executor), .handle = handle};
  pthread_mutex_init(&held->lock, NULL);
  return value_backed(VALUE_FEDERATED, executor->client_count, &backing, held, error);
}

Handle held_handle(const Value *value, const Executor *executor) {
  const Held *held = value->state;
  return value->backing == &backing && held->executor == executor ? held->handle : (Handle){0};
}
