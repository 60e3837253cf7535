#include <pthread.h>
#include <string.h>

#include "base/digest.h"

#include "ir/walk.h"
#include "runtime/executors.h"
#include "values/members.h"

typedef struct {
  Value *computation, *result;
  Digest digest; /* of the argument */
  size_t byte_count;
} Entry;

typedef struct {
  Executor executor;
  pthread_mutex_t lock;
  LIST(Entry) entries; /* the last was used last */
  size_t byte_count;
} Caching;

/* False if some of the value is lazy or is a function, and so has no contents to go by. */
static bool hash_value(Hash *hash, const Value *value) {
  size_t header[] = {value->kind, value->count, value->all_equal, (size_t)value->rank};
  hash_add(hash, header, sizeof header);
  if (value->kind != VALUE_TENSOR) {
    for (size_t i = 0; value->items != NULL && i < value->count; i++)
      if (!hash_value(hash, value->items[i])) return false;
    return value->items != NULL;
  }
  hash_add(hash, value->dims, (size_t)value->rank * sizeof *value->dims);
  if (value->dtype != DTYPE_STRING)
    hash_add(hash, value->data, value->count * dtype_size(value->dtype));
  for (size_t i = 0; value->dtype == DTYPE_STRING && i < value->count; i++) {
    const String *string = (const String *)value->data + i;
    hash_add_count(hash, string->length);
    hash_add(hash, string->bytes, string->length);
  }
  return true;
}

static bool make_key(Entry *key, const Value *argument) {
  Hash hash;
  hash_begin(&hash);
  /* An observer would miss the traffic of a call that does not run, and a printer its values. The
   * key does not cover cardinalities that a caller gives. */
  if (activity()->observer != NULL || activity()->cardinalities != NULL ||
      computation_node(key->computation)->prints ||
      node_search(computation_node(key->computation), node_is_impure) != NULL ||
      (argument != NULL && !hash_value(&hash, argument)))
    return false;
  key->digest = hash_finish(&hash);
  return true;
}

static Entry remove_entry(Caching *caching, size_t index) {
  Entry *items = caching->entries.items, entry = items[index];
  memmove(items + index, items + index + 1, (--caching->entries.count - index) * sizeof entry);
  caching->byte_count -= entry.byte_count;
  return entry;
}

static void shrink(Caching *caching, size_t count) {
  while (caching->entries.count > count || caching->byte_count > MAX_CACHED_BYTES) {
    Entry entry = remove_entry(caching, 0);
    value_release(entry.computation);
    value_release(entry.result);
  }
}

/* There is room for it. */
static void append(Caching *caching, Entry entry) {
  caching->entries.items[caching->entries.count++] = entry;
  caching->byte_count += entry.byte_count;
}

static Value *recall(Caching *caching, const Entry *key) {
  Value *result = NULL;
  pthread_mutex_lock(&caching->lock);
  for (size_t i = caching->entries.count; result == NULL && i-- > 0;) {
    const Entry *entry = &caching->entries.items[i];
    if (entry->computation != key->computation || strcmp(entry->digest.text, key->digest.text) != 0)
      continue;
    result = value_retain(entry->result);
    append(caching, remove_entry(caching, i));
  }
  pthread_mutex_unlock(&caching->lock);
  return result;
}

static void *call(Executor *executor, Handle function, Handle argument, Error *error) {
  Caching *caching = (Caching *)executor;
  Entry entry = {.computation = function.id};
  bool cacheable = make_key(&entry, argument.id);
  Value *result = cacheable ? recall(caching, &entry) : NULL;
  if (result != NULL) return result;
  result = executor_invoke(executor->child, function.id, argument.id, error);
  if (cacheable) result = value_listed(result, function.type->result, error);
  pthread_mutex_lock(&caching->lock);
  if (result != NULL && cacheable) {
    value_retain(entry.computation);
    entry.result = value_retain(result);
    entry.byte_count = value_byte_count(result);
    append(caching, entry);
  }
  shrink(caching, result != NULL ? MAX_CACHED_RESULTS : 0);
  pthread_mutex_unlock(&caching->lock);
  return result;
}

static void destroy(Executor *executor) {
  Caching *caching = (Caching *)executor;
  shrink(caching, 0);
  memory_free(caching->entries.items);
  pthread_mutex_destroy(&caching->lock);
}

Executor *caching_executor(Executor *child, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call, destroy);
  if (child == NULL) return NULL;
  Caching *caching = executor_allocate(sizeof *caching, &methods, child->engine,
                                       child->client_count, child, error);
  if (caching == NULL) return NULL;
  pthread_mutex_init(&caching->lock, NULL);
  if (list_reserve(&caching->entries, MAX_CACHED_RESULTS + 1, error)) return &caching->executor;
  executor_release(&caching->executor);
  return NULL;
}
