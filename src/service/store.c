#include "service/store.h"

#include <pthread.h>

#include "base/clock.h"
#include "service/methods.h"
#include "types/notation.h"
#include "values/members.h"

struct Store {
  Host *host;
  StoreLimits limits;
  locale_t locale;
  pthread_mutex_t lock; /* of everything here and in its values that changes */
  pthread_cond_t changed;
  size_t held_bytes, thread_count;
  Stored *running[MAX_RUNNING_CALLS];
};

Store *store_create(Host *host, StoreLimits limits, Error *error) {
  Store *store = memory_allocate(1, sizeof *store, error);
  if (store == NULL) return NULL;
  *store = (Store){host, limits, .locale = uselocale(NULL)};
  pthread_mutex_init(&store->lock, NULL);
  pthread_cond_init(&store->changed, NULL);
  return store;
}

void store_destroy(Store *store) {
  if (store == NULL) return;
  pthread_mutex_lock(&store->lock);
  while (store->thread_count > 0) pthread_cond_wait(&store->changed, &store->lock);
  pthread_mutex_unlock(&store->lock);
  pthread_cond_destroy(&store->changed);
  pthread_mutex_destroy(&store->lock);
  memory_free(store);
}

void store_sweep(Store *store) {
  double now = clock_seconds();
  pthread_mutex_lock(&store->lock);
  for (Stored **stored = store->running; stored < store->running + MAX_RUNNING_CALLS; stored++)
    if (*stored != NULL && now > (*stored)->deadline)
      (*stored)->cancelled = (*stored)->is_late = true;
  pthread_mutex_unlock(&store->lock);
}

Stored *stored_retain(Stored *stored) {
  pthread_mutex_lock(&stored->store->lock);
  stored->references++;
  pthread_mutex_unlock(&stored->store->lock);
  return stored;
}

static void release_parts(Stored *stored) {
  for (; stored->count > 0; stored->count--) stored_release(stored->parts[stored->count - 1]);
}

void stored_release(Stored *stored) {
  if (stored == NULL) return;
  Store *store = stored->store;
  pthread_mutex_lock(&store->lock);
  size_t left = --stored->references;
  if (left == 1 && stored->is_running) stored->cancelled = true;
  if (left == 0) store->held_bytes -= stored->byte_count;
  pthread_mutex_unlock(&store->lock);
  if (left > 0) return;
  release_parts(stored);
  value_release(stored->value);
  value_release(stored->permit);
  executor_release(stored->executor);
  memory_free(stored->failure);
  memory_free(stored);
}

static bool reserve(Stored *stored, size_t byte_count, Error *error) {
  Store *store = stored->store;
  pthread_mutex_lock(&store->lock);
  bool fits = byte_count <= store->limits.held_bytes - store->held_bytes;
  if (fits) store->held_bytes += byte_count, stored->byte_count += byte_count;
  pthread_mutex_unlock(&store->lock);
  if (fits) return true;
  error_set(error, HANSA_LIMIT_ERROR, "callers' values would take more than the limit of %zu MB",
            store->limits.held_bytes >> 20);
  return fail_hint(error, "use more workers or --subrounds, or raise the worker's --max-memory");
}

static Stored *create(Store *store, StoredKind kind, const Type *type, Stored *const *parts,
                      size_t count, size_t index, Error *error) {
  size_t size = sizeof(Stored) + count * sizeof *parts;
  Stored *stored = memory_allocate(1, size, error);
  if (stored == NULL) return NULL;
  *stored =
      (Stored){type, .store = store, .kind = kind, .references = 1, .index = index, .count = count};
  Hash hash;
  hash_begin(&hash);
  hash_add_count(&hash, kind);
  hash_add_count(&hash, index);
  bool ok = true;
  for (size_t i = 0; i < count; i++) {
    ok = ok && permit_inherit(&stored->permit, parts[i]->permit, error);
    stored->parts[i] = stored_retain(parts[i]);
    stored->is_lazy |= parts[i]->is_lazy && kind != STORED_CALL;
    hash_add_text(&hash, parts[i]->lineage.text);
  }
  stored->lineage = hash_finish(&hash);
  if (ok && reserve(stored, size, error)) return stored;
  stored_release(stored);
  return NULL;
}

Stored *stored_value(Store *store, Taken taken, const Digest *lineage, Error *error) {
  Stored *stored = create(store, STORED_VALUE, taken.type, NULL, 0, 0, error);
  if (stored == NULL) return taken_release(taken), NULL;
  stored->value = taken.value;
  stored->permit = taken.permit;
  stored->lineage = *lineage;
  stored->is_lazy = taken.is_lazy;
  if (reserve(stored, value_byte_count(taken.value), error)) return stored;
  stored_release(stored);
  return NULL;
}

Stored *stored_struct(Store *store, const Type *type, Stored *const *fields, Error *error) {
  return create(store, STORED_STRUCT, type, fields, type->count, 0, error);
}

/* Looking through structs keeps a chain of values no deeper than its type. */
Stored *stored_selection(Stored *source, size_t index, Error *error) {
  if (index >= source->type->count) {
    error_set_code(error, source->type->kind == TYPE_STRUCT ? CODE_NOT_FOUND : CODE_INVALID,
                   "%s has no field %zd", type_label(source->type).text, (ssize_t)index);
    return NULL;
  }
  if (source->kind == STORED_STRUCT) return stored_retain(source->parts[index]);
  return create(source->store, STORED_SELECTION, source->type->fields[index].type, &source, 1,
                index, error);
}

const Stored *stored_origin(const Stored *stored) {
  while (stored->kind == STORED_SELECTION) stored = stored->parts[0];
  return stored->kind == STORED_CALL ? stored : NULL;
}

static Value *await_call(Stored *stored, Patience *patience, Error *error) {
  for (Store *store = stored->store;;) {
    struct timespec soon = clock_deadline(0.1);
    pthread_mutex_lock(&store->lock);
    while (stored->is_running && pthread_cond_timedwait(&store->changed, &store->lock, &soon) == 0)
      continue;
    bool is_running = stored->is_running;
    pthread_mutex_unlock(&store->lock);
    if (!is_running) break;
    if (patience != NULL && !patience->lasts(patience))
      return error_set(error, HANSA_CANCELLED, "the caller has gone"), NULL;
  }
  if (stored->value == NULL) *error = *stored->failure;
  return value_retain(stored->value);
}

Value *stored_await(Stored *stored, Patience *patience, Error *error) {
  if (stored->kind == STORED_VALUE) return value_retain(stored->value);
  if (stored->kind == STORED_CALL) return await_call(stored, patience, error);
  if (stored->kind == STORED_SELECTION) {
    Value *whole = stored_await(stored->parts[0], patience, error);
    Value *part = whole != NULL ? value_retain(whole->items[stored->index]) : NULL;
    value_release(whole);
    return part;
  }
  Value *value = value_container(VALUE_STRUCT, stored->count, error);
  for (size_t i = 0; value != NULL && i < stored->count; i++)
    value = value_fill(value, i, stored_await(stored->parts[i], patience, error));
  return value;
}

static bool is_still_wanted(Patience *patience) {
  (void)patience;
  return !*activity()->cancelled;
}

/* The result is listed, since a lazy part of it could outlive the data behind it. */
static Value *work_out(Stored *stored, Error *error) {
  Host *host = stored->store->host;
  Patience patience = {.lasts = is_still_wanted};
  Value *function = stored_await(stored->parts[0], &patience, error), *argument = NULL,
        *result = NULL;
  if (function != NULL &&
      (stored->count == 1 ||
       (argument = stored_await(stored->parts[1], &patience, error)) != NULL) &&
      (host->admit == NULL ||
       host->admit(host, function, &stored->parts[0]->lineage, stored->permit, error))) {
    result = value_listed(executor_invoke(stored->executor, function, argument, error),
                          stored->type, error);
    if (result == NULL && host->conceal != NULL && error->status != HANSA_CANCELLED)
      host->conceal(host, error);
  }
  value_release(function);
  value_release(argument);
  if (result == NULL || reserve(stored, value_byte_count(result), error)) return result;
  value_release(result);
  return NULL;
}

static void end_call(Stored *stored) {
  Store *store = stored->store;
  release_parts(stored);
  pthread_mutex_lock(&store->lock);
  if (stored->value == NULL && stored->is_late) {
    error_set(stored->failure, HANSA_LIMIT_ERROR, "a call ran for more than the limit of %g s",
              store->limits.run_seconds);
    error_set_hint(stored->failure, "ask less of each round, or raise the worker's --max-seconds");
  }
  stored->is_running = false;
  store->running[stored->index] = NULL;
  pthread_cond_broadcast(&store->changed);
  pthread_mutex_unlock(&store->lock);
  stored_release(stored);
  pthread_mutex_lock(&store->lock);
  store->thread_count--;
  pthread_cond_broadcast(&store->changed);
  pthread_mutex_unlock(&store->lock);
}

static void *run_call(void *state) {
  Stored *stored = state;
  locale_t locale = uselocale(stored->store->locale);
  Activity outer = *activity();
  *activity() = (Activity){.cancelled = &stored->cancelled};
  stored->value = work_out(stored, stored->failure);
  *activity() = outer;
  uselocale(locale);
  end_call(stored);
  return NULL;
}

void store_run_deferred(Store *store) {
  for (size_t i = 0; i < MAX_RUNNING_CALLS; i++)
    if (store->running[i] != NULL) run_call(store->running[i]);
}

static bool begin_call(Stored *stored, Error *error) {
  Store *store = stored->store;
  pthread_mutex_lock(&store->lock);
  while (stored->index < MAX_RUNNING_CALLS && store->running[stored->index] != NULL)
    stored->index++;
  bool has_room = stored->index < MAX_RUNNING_CALLS;
  if (has_room) {
    stored->is_running = true;
    stored->deadline = clock_seconds() + store->limits.run_seconds;
    stored->references++;
    store->running[stored->index] = stored;
    store->thread_count++;
  }
  pthread_mutex_unlock(&store->lock);
  if (!has_room)
    return fail(error, HANSA_LIMIT_ERROR, "at most %d calls run at once", MAX_RUNNING_CALLS);
  if (store->limits.defers_calls) return true;
  pthread_t thread;
  int problem = pthread_create(&thread, NULL, run_call, stored);
  if (problem == 0) return pthread_detach(thread), true;
  end_call(stored);
  return fail(error, HANSA_SYSTEM_ERROR, "cannot start a thread: %s", strerror(problem));
}

Stored *stored_call(Executor *executor, Stored *function, Stored *argument, Error *error) {
  /* A value may come with too little of its type, and is then checked when the call runs. */
  const Type *given = argument == NULL ? NULL
                      : argument->is_lazy || function->type->parameter == NULL
                          ? argument->type
                          : function->type->parameter;
  if (!executor_check_call(function->type, given, error)) return NULL;
  Stored *stored = create(function->store, STORED_CALL, function->type->result,
                          (Stored *[]){function, argument}, 1 + (argument != NULL), 0, error);
  if (stored == NULL) return NULL;
  stored->executor = executor_retain(executor);
  if ((stored->failure = memory_allocate(1, sizeof(Error), error)) != NULL &&
      begin_call(stored, error))
    return stored;
  stored_release(stored);
  return NULL;
}
