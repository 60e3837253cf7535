#include "runtime/factory.h"

#include <pthread.h>
#include <string.h>

#include "base/shared.h"

struct Factory {
  atomic_size_t references;
  Engine *engine;
  Maker maker;
  pthread_mutex_t lock;
  Executor *made[MAX_CACHED_EXECUTORS]; /* the last was used last */
  size_t count;
};

Factory *factory_create(Engine *engine, Maker maker, Error *error) {
  Factory *factory = memory_allocate(1, sizeof *factory, error);
  if (factory == NULL) {
    if (maker.destroy != NULL) maker.destroy(maker.state);
    return NULL;
  }
  *factory = (Factory){.references = 1, .engine = engine, .maker = maker};
  pthread_mutex_init(&factory->lock, NULL);
  return factory;
}

Factory *factory_retain(Factory *factory) {
  if (factory != NULL) shared_retain(&factory->references);
  return factory;
}

void factory_release(Factory *factory) {
  if (factory == NULL || !shared_release(&factory->references)) return;
  for (size_t i = 0; i < factory->count; i++) executor_release(factory->made[i]);
  if (factory->maker.destroy != NULL) factory->maker.destroy(factory->maker.state);
  pthread_mutex_destroy(&factory->lock);
  memory_free(factory);
}

bool factory_is_fresh(const Factory *factory) { return factory->maker.fresh; }

static Executor *remove_made(Factory *factory, size_t index) {
  Executor *executor = factory->made[index];
  memmove((void *)&factory->made[index], (void *)&factory->made[index + 1],
          (--factory->count - index) * sizeof executor);
  return executor;
}

Executor *factory_executor(Factory *factory, size_t client_count, Error *error) {
  const Maker *maker = &factory->maker;
  if (maker->fresh) return maker->make(maker->state, factory->engine, client_count, error);
  Executor *executor = NULL;
  pthread_mutex_lock(&factory->lock);
  for (size_t i = factory->count; executor == NULL && i-- > 0;)
    if (factory->made[i]->client_count == client_count) executor = remove_made(factory, i);
  if (executor == NULL) executor = maker->make(maker->state, factory->engine, client_count, error);
  if (executor != NULL && factory->count == MAX_CACHED_EXECUTORS)
    executor_release(remove_made(factory, 0));
  if (executor != NULL) factory->made[factory->count++] = executor_retain(executor);
  pthread_mutex_unlock(&factory->lock);
  return executor;
}

void factory_drop(Factory *factory, const Executor *executor) {
  pthread_mutex_lock(&factory->lock);
  for (size_t i = factory->count; i-- > 0;)
    if (factory->made[i] == executor || executor == NULL) executor_release(remove_made(factory, i));
  pthread_mutex_unlock(&factory->lock);
  if (factory->maker.inner != NULL) factory_drop(factory->maker.inner, NULL);
}
