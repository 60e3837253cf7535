#include "runtime/executors/prepared.h"

#include "compiler/expand.h"

Executor *preparing_create(const ExecutorMethods *methods, Executor *child, Error *error) {
  if (child == NULL) return NULL;
  Preparing *preparing = executor_allocate(sizeof *preparing, methods, child->engine,
                                           child->client_count, child, error);
  if (preparing == NULL) return NULL;
  pthread_mutex_init(&preparing->lock, NULL);
  return &preparing->executor;
}

void preparing_destroy(Executor *executor) {
  Preparing *preparing = (Preparing *)executor;
  for (size_t i = 0; i < MAX_PREPARED; i++) {
    value_release(preparing->computations[i]);
    value_release(preparing->results[i]);
  }
  pthread_mutex_destroy(&preparing->lock);
}

static Value *prepare_now(Engine *engine, Value *computation, Preparation *prepare, Error *error) {
  Unit *unit = unit_create(error);
  if (unit == NULL) return NULL;
  Builder builder = {.arena = &unit->arena, .types = engine_types(engine), .error = error};
  const Node *lambda =
      compile_expand(&builder, build_lambda(&builder, computation_borrow(&builder, computation)));
  Value *result = lambda != NULL ? prepare(&builder, unit, lambda) : NULL;
  unit_release(unit);
  return result;
}

Value *preparing_find(Executor *executor, Value *computation, Preparation *prepare, Error *error) {
  Preparing *preparing = (Preparing *)executor;
  Value *result = NULL;
  pthread_mutex_lock(&preparing->lock);
  for (size_t i = 0; result == NULL && i < MAX_PREPARED; i++)
    if (preparing->computations[i] == computation) result = value_retain(preparing->results[i]);
  if (result == NULL &&
      (result = prepare_now(executor->engine, computation, prepare, error)) != NULL) {
    size_t slot = preparing->next++ % MAX_PREPARED;
    value_release(preparing->computations[slot]);
    value_release(preparing->results[slot]);
    preparing->computations[slot] = value_retain(computation);
    preparing->results[slot] = value_retain(result);
  }
  pthread_mutex_unlock(&preparing->lock);
  return result;
}
