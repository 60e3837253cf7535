#include "runtime/engine.h"

#include <pthread.h>
#include <string.h>

#include "base/mapping.h"
#include "base/threads/sharing.h"
#include "ir/computation.h"
#include "ir/parameter.h"
#include "kernels/dispatch.h"

typedef struct {
  const Value *computation; /* which the program keeps alive */
  bool reference, observed;
  Program *program;
} Entry;

struct Engine {
  Types *types;
  Pool *pool;
  Spares *spares;
  const struct HansaEngine *lent; /* or NULL */
  bool rounds;
  pthread_mutex_t lock;
  Entry idle[MAX_CACHED_PROGRAMS]; /* the last was used last */
  size_t idle_count;
};

Engine *engine_create(Types *types, size_t thread_count, Error *error) {
  Engine *engine = kernels_start(error) ? memory_allocate(1, sizeof *engine, error) : NULL;
  if (engine == NULL) return NULL;
  pthread_mutex_init(&engine->lock, NULL);
  engine->types = types;
  engine->spares = spares_create(error);
  if (engine->spares != NULL && (engine->pool = pool_create(thread_count, error)) != NULL)
    return engine;
  engine_destroy(engine);
  return NULL;
}

void engine_destroy(Engine *engine) {
  if (engine == NULL) return;
  for (size_t i = 0; i < engine->idle_count; i++) program_destroy(engine->idle[i].program);
  pool_destroy(engine->pool);
  spares_destroy(engine->spares);
  pthread_mutex_destroy(&engine->lock);
  memory_free(engine);
}

Types *engine_types(const Engine *engine) { return engine->types; }

static Program *remove_entry(Engine *engine, size_t index) {
  Program *program = engine->idle[index].program;
  memmove(&engine->idle[index], &engine->idle[index + 1],
          (--engine->idle_count - index) * sizeof(Entry));
  return program;
}

/* A program serves one call at a time, so it leaves the cache while it runs. */
static Program *take(Engine *engine, Entry wanted) {
  Program *program = NULL;
  pthread_mutex_lock(&engine->lock);
  for (size_t i = engine->idle_count; program == NULL && i-- > 0;) {
    const Entry *entry = &engine->idle[i];
    if (entry->computation == wanted.computation && entry->reference == wanted.reference &&
        entry->observed == wanted.observed)
      program = remove_entry(engine, i);
  }
  pthread_mutex_unlock(&engine->lock);
  return program;
}

static void put_back(Engine *engine, Entry entry) {
  pthread_mutex_lock(&engine->lock);
  Program *oldest = engine->idle_count == MAX_CACHED_PROGRAMS ? remove_entry(engine, 0) : NULL;
  engine->idle[engine->idle_count++] = entry;
  pthread_mutex_unlock(&engine->lock);
  program_destroy(oldest);
}

void engine_forget(Engine *engine, bool (*test)(const Value *computation)) {
  Program *forgotten[MAX_CACHED_PROGRAMS];
  size_t count = 0;
  pthread_mutex_lock(&engine->lock);
  for (size_t i = engine->idle_count; i-- > 0;)
    if (test == NULL || test(engine->idle[i].computation))
      forgotten[count++] = remove_entry(engine, i);
  pthread_mutex_unlock(&engine->lock);
  while (count > 0) program_destroy(forgotten[--count]);
  engine_shed_memory(engine);
}

void engine_offload(Engine *engine, const struct HansaEngine *lent) {
  engine_forget(engine, NULL);
  engine->lent = lent;
}

void engine_round_products(Engine *engine) {
  if (!engine->rounds) engine_forget(engine, NULL);
  engine->rounds = true;
}

void engine_shed_memory(Engine *engine) { spares_clear(engine->spares); }

/* Running out of memory counts as a yes. */
static bool has_parameter_in(const void *computation, const char *bytes, size_t length) {
  ParameterSet used = {0};
  bool found = !parameter_set_add_used(&used, computation_node(computation), &(Error){0});
  for (size_t i = 0; i < used.list.count; i++)
    found |= (uintptr_t)used.list.items[i]->tensor->data - (uintptr_t)bytes < length;
  parameter_set_destroy(&used);
  return found;
}

Value *engine_call(Engine *engine, Value *computation, Value *argument, bool reference,
                   ProgramCall call, Error *error) {
  Entry entry = {computation, reference, activity()->observer != NULL, NULL};
  mappings_guard();
  if ((entry.program = take(engine, entry)) == NULL) {
    HansaSpan span = trace_open("ExecutionContext", "Compile");
    ProgramOptions options = {engine->pool,   reference,    entry.observed,
                              engine->spares, engine->lent, engine->rounds};
    entry.program = program_from(engine->types, computation, &options, error);
    if (!trace_close(&span, entry.program != NULL)) return NULL;
  }
  Board *board = board_join(reference ? NULL : pool_board(engine->pool));
  Value *result = program_call(entry.program, argument, call, error);
  board_join(board);
  put_back(engine, entry);
  if (mappings_check(has_parameter_in, computation, error)) return result;
  value_release(result);
  return NULL;
}

Pool *engine_pool(const Engine *engine) { return engine->pool; }
