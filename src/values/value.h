/* Run-time values: immutable once shared, reference counted, and safe to share between threads.
 * They hold no field names; a type gives those. Arguments are borrowed and results are owned,
 * except where a comment says "takes". */
#ifndef HANSA_VALUES_VALUE_H
#define HANSA_VALUES_VALUE_H

#include <stdatomic.h>

#include "base/memory.h"
#include "types/type.h"

typedef enum {
  VALUE_TENSOR,
  VALUE_STRUCT,
  VALUE_SEQUENCE,
  VALUE_FEDERATED,
  VALUE_FUNCTION
} ValueKind;

typedef struct Value Value;
typedef struct Cursor Cursor;

/* What stands behind a value that does not hold its contents. Every member is optional, and each
 * may be called from any thread, several at once. */
typedef struct {
  /* A lazy sequence, whose elements hold only tensors: see values/sequence.h. */
  bool (*read)(void *state, Cursor *cursor, Error *error);
  /* A lazy federated value: makes one member. The same index always gives an equal value. */
  Value *(*load)(void *state, size_t index, Error *error);
  /* Optional, for members that are structs: field i may be left NULL if bit i of `unread` is set.
   */
  Value *(*load_fields)(void *state, size_t index, unsigned unread, Error *error);
  void (*destroy)(void *state);
  /* A federated value whose members another process holds: a request for a range of them, for
   * memory_free. */
  char *(*describe)(void *state, size_t first, size_t count, size_t *length, Error *error);
  /* Optional: the bytes that the state keeps alive. */
  size_t (*byte_count)(const void *state);
} Backing;

struct Value {
  atomic_size_t references;
  ValueKind kind;
  bool all_equal;
  /* Elements of a tensor or a sequence, fields, or members (1 if all-equal). An iterable has
   * SIZE_MAX: see values/iterable.h. */
  size_t count;
  DType dtype;
  int rank;
  const int64_t *dims;
  void *data;    /* row-major; String records for `str` */
  Value **items; /* fields, elements or members; NULL when lazy */
  const Placement *placement;
  _Atomic uint64_t checked; /* of a sequence: the serial of the last type that it fitted, or 0 */
  const Backing *backing;
  void *state;
};

/* Both accept NULL. */
Value *value_retain(Value *value);
void value_release(Value *value);

/* The caller fills the data, which is not zeroed. Not for `str`. */
Value *value_tensor(const Shape *shape, Error *error);
/* Copies the elements, and for `str` the bytes that they point to. */
Value *value_tensor_copy(const Shape *shape, const void *data, Error *error);
Value *value_scalar(DType dtype, const void *element, Error *error);
Value *value_string(const char *bytes, size_t length, Error *error);
Shape value_shape(const Value *tensor);
/* Element `index` of a tensor of integers or bool. A uint64 past INT64_MAX wraps. */
int64_t value_integer(const Value *tensor, size_t index);

/* A struct, a sequence or a federated value whose `count` items the caller then sets, handing over
 * a reference to each. It may be released while some are still NULL. */
Value *value_container(ValueKind kind, size_t count, Error *error);
/* Sets one item, and takes both. If the item is NULL, releases the container and gives NULL. */
static inline Value *value_fill(Value *container, size_t index, Value *item) {
  container->items[index] = item;
  if (item != NULL) return container;
  value_release(container);
  return NULL;
}
/* value_struct on its arguments: value_tuple(error, a, b). */
#define value_tuple(error, ...)                                                                    \
  value_struct((Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__})), error)
/* Takes the items, also on failure. A NULL item gives NULL and leaves the error alone. */
Value *value_struct(Value *const *items, size_t count, Error *error);
/* Like value_container, for a value that is not all-equal. */
Value *value_federated(const Placement *placement, size_t count, Error *error);
/* Takes the member, also on failure. NULL gives NULL. */
Value *value_all_equal(const Placement *placement, Value *member, Error *error);
/* A lazy sequence, a lazy value at the clients, or a function. Takes the state, also on failure. */
Value *value_backed(ValueKind kind, size_t count, const Backing *backing, void *state,
                    Error *error);
/* One member for each of `count` clients, in constant memory. Takes the member; NULL gives NULL. */
Value *value_repeated(Value *member, size_t count, Error *error);

/* One participant's member, whether the value is all-equal, listed or lazy. */
Value *value_member(const Value *federated, size_t index, Error *error);

/* Writes the type's leaf_count leaves, borrowed from the value. */
void value_leaves(Value *value, const Type *type, Value **leaves);
/* The reverse. Takes the leaves, also on failure. A NULL leaf gives NULL. */
Value *value_from_leaves(const Type *type, Value *const *leaves, Error *error);

/* Whether the value is one of that type. Lazy contents are trusted; their maker checks them. */
bool value_check(const Value *value, const Type *type, Error *error);
/* The memory that it holds, counting shared parts each time, and lazy contents not at all. */
size_t value_byte_count(const Value *value);

#endif
