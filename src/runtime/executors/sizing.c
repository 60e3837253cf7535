#include <inttypes.h>
#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "runtime/executors.h"

/* Tensors of one size and dtype that moved. A string counts as its bytes. */
typedef struct {
  size_t client_count; /* of the calls that moved them */
  bool to_clients;
  DType dtype;
  uint64_t elements, times;
} SizeEntry;

typedef struct {
  uint64_t key[4]; /* all of the entry but its times */
  SizeEntry entry;
} Counted;

struct Sizes {
  pthread_mutex_t lock;
  Arena arena;
  Map by_key;
  LIST(Counted *) entries;
};

Sizes *sizes_create(Error *error) {
  Sizes *sizes = memory_allocate(1, sizeof *sizes, error);
  if (sizes != NULL) pthread_mutex_init(&sizes->lock, NULL);
  return sizes;
}

void sizes_destroy(Sizes *sizes) {
  if (sizes == NULL) return;
  pthread_mutex_destroy(&sizes->lock);
  arena_destroy(&sizes->arena);
  map_destroy(&sizes->by_key);
  memory_free((void *)sizes->entries.items);
  memory_free(sizes);
}

/* False past the last. Entries are in order of first appearance. */
static bool sizes_entry(Sizes *sizes, size_t index, SizeEntry *entry) {
  pthread_mutex_lock(&sizes->lock);
  bool found = index < sizes->entries.count;
  if (found) *entry = sizes->entries.items[index]->entry;
  pthread_mutex_unlock(&sizes->lock);
  return found;
}

uint64_t sizes_total_bits(Sizes *sizes, bool to_clients) {
  uint64_t total = 0;
  SizeEntry entry;
  for (size_t i = 0; sizes_entry(sizes, i, &entry); i++) {
    uint64_t bits = entry.dtype == DTYPE_BOOL     ? 1
                    : entry.dtype == DTYPE_STRING ? 8
                                                  : 8 * dtype_size(entry.dtype);
    if (entry.to_clients == to_clients) total += bits * entry.elements * entry.times;
  }
  return total;
}

static void print_direction(Sizes *sizes, bool to_clients, Text *text) {
  const char *name = to_clients ? "broadcast" : "aggregate", *separator = "";
  text_add(text, "\"%s_bits\":%" PRIu64 ",\"%s_history\":[", name,
           sizes_total_bits(sizes, to_clients), name);
  SizeEntry entry;
  for (size_t i = 0; sizes_entry(sizes, i, &entry); i++) {
    if (entry.to_clients != to_clients) continue;
    text_add(text,
             "%s{\"clients\":%zu,\"dtype\":\"%s\",\"elements\":%" PRIu64 ",\"times\":%" PRIu64 "}",
             separator, entry.client_count, dtype_name(entry.dtype), entry.elements, entry.times);
    separator = ",";
  }
  text_add(text, "]");
}

void sizes_print(Sizes *sizes, Text *text) {
  text_add(text, "{");
  print_direction(sizes, true, text);
  text_add(text, ",");
  print_direction(sizes, false, text);
  text_add(text, "}");
}

static bool add_entry(Sizes *sizes, SizeEntry entry, Error *error) {
  Counted fresh = {{entry.client_count, entry.to_clients, entry.dtype, entry.elements}, entry};
  pthread_mutex_lock(&sizes->lock);
  Counted *counted = map_get_bytes(&sizes->by_key, fresh.key, sizeof fresh.key);
  bool ok = counted != NULL;
  if (ok)
    counted->entry.times += entry.times;
  else
    ok = (counted = arena_copy(&sizes->arena, &fresh, 1, sizeof fresh, error)) != NULL &&
         list_push(&sizes->entries, counted, error) &&
         map_put_bytes(&sizes->by_key, counted->key, sizeof counted->key, counted, error);
  pthread_mutex_unlock(&sizes->lock);
  return ok;
}

/* The value is NULL if the type gives every size. Sequences count nothing, as in TFF. */
static bool add_member(Sizes *sizes, SizeEntry entry, const Value *value, const Type *type,
                       Error *error) {
  for (size_t i = 0; i < type->count; i++)
    if (!add_member(sizes, entry, value != NULL ? value->items[i] : NULL, type->fields[i].type,
                    error))
      return false;
  if (type->kind != TYPE_TENSOR) return true;
  entry.dtype = type->shape.dtype;
  entry.elements = value != NULL ? value->count : shape_elements(&type->shape);
  if (value != NULL && entry.dtype == DTYPE_STRING) {
    entry.elements = 0;
    for (size_t i = 0; i < value->count; i++)
      entry.elements += ((const String *)value->data)[i].length;
  }
  return add_entry(sizes, entry, error);
}

static bool needs_values(const Type *type) {
  for (size_t i = 0; i < type->count; i++)
    if (needs_values(type->fields[i].type)) return true;
  return type->kind == TYPE_TENSOR && !type_is_fixed(type);
}

static bool observe(void *sizes, const Delivery *delivery, Error *error) {
  SizeEntry entry = {.client_count = delivery->client_count,
                     .to_clients = delivery->to_clients,
                     .times = delivery->client_count};
  const Type *type = delivery->member;
  /* The parts that a select delivers are a sequence, and yet they do travel. */
  bool parts =
      delivery->op != NULL && delivery->op->kind == OP_FEDERATED_SELECT && delivery->to_clients;
  if (!parts && !needs_values(type))
    return entry.times == 0 || add_member(sizes, entry, NULL, type, error);
  entry.times = 1;
  bool ok = true;
  for (size_t client = 0; ok && client < delivery->client_count; client++) {
    Value *member = value_member(delivery->value, client, error);
    ok = member != NULL && (parts || add_member(sizes, entry, member, type, error));
    for (size_t i = 0; ok && parts && i < member->count; i++)
      ok = add_member(sizes, entry, member->items[i], type->member, error);
    value_release(member);
  }
  return ok;
}

typedef struct {
  Executor executor;
  Sizes *sizes, *owned;
} Sizing;

static bool observe_placed(const Sizing *sizing, Value *value, const Type *type, bool to_clients,
                           Error *error) {
  for (size_t i = 0; i < type->count; i++)
    if (!observe_placed(sizing, value->items[i], type->fields[i].type, to_clients, error))
      return false;
  Delivery delivery = {NULL, to_clients, type->member, value, sizing->executor.client_count};
  return !type_is_at(type, &placement_clients) || observe(sizing->sizes, &delivery, error);
}

static void *call(Executor *executor, Handle function, Handle argument, Error *error) {
  const Sizing *sizing = (Sizing *)executor;
  if (argument.id != NULL && !observe_placed(sizing, argument.id, argument.type, true, error))
    return NULL;
  const Observer own = {observe, sizing->sizes}, *outer = activity()->observer;
  activity()->observer = &own;
  Value *result = executor_invoke(executor->child, function.id, argument.id, error);
  activity()->observer = outer;
  if (result == NULL || observe_placed(sizing, result, function.type->result, false, error))
    return result;
  value_release(result);
  return NULL;
}

static void destroy(Executor *executor) { sizes_destroy(((Sizing *)executor)->owned); }

static const ExecutorMethods methods = EAGER_METHODS(call, destroy);

Executor *sizing_executor(Executor *child, Sizes *sizes, Error *error) {
  if (child == NULL) return NULL;
  Sizing *sizing =
      executor_allocate(sizeof *sizing, &methods, child->engine, child->client_count, child, error);
  if (sizing == NULL) return NULL;
  if (sizes == NULL) sizes = sizing->owned = sizes_create(error);
  if ((sizing->sizes = sizes) != NULL) return &sizing->executor;
  executor_release(&sizing->executor);
  return NULL;
}

Sizes *sizing_log(const Executor *executor) {
  return executor->methods == &methods ? ((const Sizing *)executor)->sizes : NULL;
}
