#include "service/parameter_store.h"

#include <pthread.h>
#include <string.h>

#include "ir/computation.h"

enum { MAX_PARAMETERS_HELD = 100000 };

/* Its bytes are compared, so what the texts leave unused is zero. */
typedef struct {
  CallerText caller;
  Digest digest;
} Key;

typedef struct {
  Key key;
  Stored *stored; /* charges the tensor to the store */
  Value *tensor;  /* borrowed from that */
  size_t byte_count, held_bytes;
  bool is_checked; /* only then may anyone else see the tensor */
} Entry;

struct ParameterStore {
  Engine *engine;
  Store *store;
  Leases *leases;
  pthread_mutex_t lock; /* of the rest */
  LIST(Entry) entries;  /* in the order of their keys */
};

ParameterStore *parameter_store_create(Engine *engine, Store *store, Leases *leases, Error *error) {
  ParameterStore *parameters = memory_allocate(1, sizeof *parameters, error);
  if (parameters != NULL)
    *parameters = (ParameterStore){engine, store, leases, .lock = PTHREAD_MUTEX_INITIALIZER};
  return parameters;
}

void parameter_store_destroy(ParameterStore *parameters) {
  if (parameters == NULL) return;
  for (size_t i = 0; i < parameters->entries.count; i++)
    stored_release(parameters->entries.items[i].stored);
  memory_free(parameters->entries.items);
  pthread_mutex_destroy(&parameters->lock);
  memory_free(parameters);
}

/* Gives NULL if there is none, and sets *place to where it is or would be. */
static Entry *find_entry(const ParameterStore *parameters, const Key *key, size_t *place) {
  *place = 0;
  for (size_t end = parameters->entries.count; *place < end;) {
    size_t middle = *place + (end - *place) / 2;
    int order = memcmp(&parameters->entries.items[middle].key, key, sizeof *key);
    if (order == 0) return *place = middle, &parameters->entries.items[middle];
    if (order < 0)
      *place = middle + 1;
    else
      end = middle;
  }
  return NULL;
}

/* The tensor's memory is not touched before the store has found room for it. */
static Entry *insert_entry(ParameterStore *parameters, const Key *key, size_t place,
                           const Wire__ParameterPiece *piece, Error *error) {
  Shape shape;
  if (!wire_read_shape(piece->dtype, piece->shape, &shape, error)) return NULL;
  if (!parameter_can_hold(shape.dtype))
    return wire_refuse(error, "a parameter cannot be %s", shape_label(&shape).text);
  size_t count = parameters->entries.count;
  if (count == MAX_PARAMETERS_HELD)
    return error_set(error, HANSA_LIMIT_ERROR, "a worker holds at most %d parameters",
                     MAX_PARAMETERS_HELD),
           NULL;
  const Type *type = type_tensor(engine_types(parameters->engine), &shape, error);
  Value *tensor = type != NULL && list_reserve(&parameters->entries, count + 1, error)
                      ? value_tensor(&shape, error)
                      : NULL;
  Stored *stored = tensor != NULL ? stored_value(parameters->store, (Taken){tensor, .type = type},
                                                 &key->digest, error)
                                  : NULL;
  if (stored == NULL) return NULL;
  Entry *entry = &parameters->entries.items[place];
  memmove(entry + 1, entry, (parameters->entries.count++ - place) * sizeof *entry);
  *entry = (Entry){*key, stored, tensor, .byte_count = shape_bytes(&shape)};
  return entry;
}

static bool is_sound(const Entry *entry) {
  for (size_t i = 0; entry->tensor->dtype == DTYPE_BOOL && i < entry->byte_count; i++)
    if (((const uint8_t *)entry->tensor->data)[i] > 1) return false;
  return strcmp(parameter_digest(entry->tensor).text, entry->key.digest.text) == 0;
}

static bool fill_entry(Entry *entry, const Wire__ParameterPiece *piece, Error *error) {
  if (entry->is_checked || piece->offset != entry->held_bytes) return true;
  size_t length = piece->content.len;
  if (length > entry->byte_count - entry->held_bytes)
    return wire_refuse(error, "a piece runs past the end of its parameter"), false;
  if (length > 0)
    memcpy((char *)entry->tensor->data + entry->held_bytes, piece->content.data, length);
  entry->held_bytes += length;
  if (entry->held_bytes < entry->byte_count || (entry->is_checked = is_sound(entry))) return true;
  error_set(error, HANSA_DATA_ERROR,
            "the bytes sent for the parameter %s are not those of its digest",
            entry->key.digest.text);
  return fail_hint(error, "its file or its array must not change while a program uses it");
}

bool parameter_store_add(ParameterStore *parameters, const Wire__Id *lease,
                         const Wire__ParameterPiece *piece, uint64_t *held_bytes, Error *error) {
  Key key = {0};
  if (!leases_caller(parameters->leases, lease, &key.caller, error) ||
      !wire_read_digest(piece->digest, &key.digest, error))
    return false;
  size_t place;
  pthread_mutex_lock(&parameters->lock);
  Entry *entry = find_entry(parameters, &key, &place);
  if (entry == NULL) entry = insert_entry(parameters, &key, place, piece, error);
  bool ok = entry != NULL && fill_entry(entry, piece, error);
  if (ok) {
    *held_bytes = entry->held_bytes;
  } else if (entry != NULL) {
    stored_release(entry->stored);
    memmove(entry, entry + 1, (--parameters->entries.count - place) * sizeof *entry);
  }
  pthread_mutex_unlock(&parameters->lock);
  return ok;
}

Value *parameter_store_find(ParameterStore *parameters, const Wire__Id *lease, const char *name,
                            const Digest *digest, Error *error) {
  Key key = {.digest = *digest};
  if (!leases_caller(parameters->leases, lease, &key.caller, error)) return NULL;
  pthread_mutex_lock(&parameters->lock);
  const Entry *entry = find_entry(parameters, &key, &(size_t){0});
  Value *tensor = entry != NULL && entry->is_checked ? value_retain(entry->tensor) : NULL;
  pthread_mutex_unlock(&parameters->lock);
  if (tensor != NULL) return tensor;
  error_set(error, HANSA_DATA_ERROR,
            "the program needs the parameter '%.200s', which this caller has not sent", name);
  error_set_hint(error, "send it with Provide before the program, or write it as a literal");
  return NULL;
}

static bool has_parameters(const Value *computation) {
  return node_has_parameters(computation_node(computation));
}

void parameter_store_sweep(ParameterStore *parameters) {
  pthread_mutex_lock(&parameters->lock);
  size_t count = parameters->entries.count, kept = 0;
  for (size_t i = 0; i < count; i++) {
    Entry entry = parameters->entries.items[i];
    if (leases_has_caller(parameters->leases, &entry.key.caller))
      parameters->entries.items[kept++] = entry;
    else
      stored_release(entry.stored);
  }
  parameters->entries.count = kept;
  pthread_mutex_unlock(&parameters->lock);
  /* Compiled programs would keep the tensors alive, where the limit on memory cannot see them. */
  if (kept < count) engine_forget(parameters->engine, has_parameters);
}
