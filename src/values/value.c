#include "values/value.h"

#include <string.h>

#include "base/threads/sharing.h"
#include "types/notation.h"

/* Below this, alignment costs more in memory than it gains in the kernels. */
enum { ALIGNED_FROM_BYTES = 1024 };

/* One block holds the value and what it points to. Only the value itself is zeroed. */
static Value *create(ValueKind kind, size_t count, size_t byte_count, Error *error) {
  Value *value = byte_count >= MEMORY_HUGE_BYTES ? memory_allocate_aligned(byte_count, 1, error)
                                                 : memory_resize(NULL, byte_count, 1, error);
  if (value != NULL) *value = (Value){.references = 1, .kind = kind, .count = count};
  return value;
}

Value *value_retain(Value *value) {
  if (value != NULL) atomic_fetch_add_explicit(&value->references, 1, memory_order_relaxed);
  return value;
}

void value_release(Value *value) {
  if (value == NULL) return;
  /* A sole owner skips the locked instruction. Either way it sees the other owners' writes. */
  if (atomic_load_explicit(&value->references, memory_order_acquire) != 1 &&
      atomic_fetch_sub_explicit(&value->references, 1, memory_order_acq_rel) != 1)
    return;
  for (size_t i = 0; value->items != NULL && i < value->count; i++) value_release(value->items[i]);
  if (value->backing != NULL && value->backing->destroy != NULL)
    value->backing->destroy(value->state);
  memory_free(value);
}

static Value *create_tensor(const Shape *shape, size_t extra_bytes, Error *error) {
  size_t count = shape_elements(shape), dims_bytes = (size_t)shape->rank * sizeof(int64_t);
  size_t data_bytes = count * dtype_size(shape->dtype) + extra_bytes;
  size_t header_bytes = sizeof(Value) + dims_bytes;
  /* The data is aligned within a plain block. glibc cannot reuse a freed aligned block for another
   * of its size, so values that are made in each round would leave ever more holes. */
  size_t slack = data_bytes >= ALIGNED_FROM_BYTES ? MEMORY_ALIGNMENT - 1 : 0;
  Value *value = create(VALUE_TENSOR, count, header_bytes + slack + data_bytes, error);
  if (value == NULL) return NULL;
  value->dtype = shape->dtype;
  value->rank = shape->rank;
  value->dims = memcpy(value + 1, shape->dims, dims_bytes);
  value->data = (char *)value + header_bytes + (-((uintptr_t)value + header_bytes) & slack);
  return value;
}

Value *value_tensor(const Shape *shape, Error *error) { return create_tensor(shape, 0, error); }

static Value *copy_strings(const Shape *shape, const String *strings, size_t count, Error *error) {
  size_t total = 0;
  for (size_t i = 0; i < count; i++) total += strings[i].length;
  Value *value = create_tensor(shape, total, error);
  if (value == NULL) return NULL;
  String *copies = value->data;
  char *bytes = (char *)(copies + count);
  for (size_t i = 0; i < count; i++) {
    if (strings[i].length > 0) memcpy(bytes, strings[i].bytes, strings[i].length);
    copies[i] = (String){bytes, strings[i].length};
    bytes += strings[i].length;
  }
  return value;
}

Value *value_tensor_copy(const Shape *shape, const void *data, Error *error) {
  if (shape->dtype == DTYPE_STRING) return copy_strings(shape, data, shape_elements(shape), error);
  Value *value = value_tensor(shape, error);
  if (value != NULL) shared_copy(value->data, data, value->count * dtype_size(shape->dtype));
  return value;
}

Value *value_scalar(DType dtype, const void *element, Error *error) {
  return value_tensor_copy(&(Shape){.dtype = dtype}, element, error);
}

Value *value_string(const char *bytes, size_t length, Error *error) {
  return copy_strings(&(Shape){.dtype = DTYPE_STRING}, &(String){bytes, length}, 1, error);
}

Shape value_shape(const Value *tensor) {
  Shape shape = {.dtype = tensor->dtype, .rank = tensor->rank};
  for (int axis = 0; axis < tensor->rank; axis++) shape.dims[axis] = tensor->dims[axis];
  return shape;
}

int64_t value_integer(const Value *tensor, size_t index) {
  switch (tensor->dtype) {
  case DTYPE_INT8: return ((const int8_t *)tensor->data)[index];
  case DTYPE_INT16: return ((const int16_t *)tensor->data)[index];
  case DTYPE_INT32: return ((const int32_t *)tensor->data)[index];
  case DTYPE_UINT16: return ((const uint16_t *)tensor->data)[index];
  case DTYPE_UINT32: return ((const uint32_t *)tensor->data)[index];
  case DTYPE_INT64:
  case DTYPE_UINT64: return ((const int64_t *)tensor->data)[index];
  default: return ((const uint8_t *)tensor->data)[index];
  }
}

Value *value_container(ValueKind kind, size_t count, Error *error) {
  /* An absurd count becomes a size that the allocator refuses. */
  size_t item_bytes = (count < MAX_ELEMENTS ? count : MAX_ELEMENTS) * sizeof(Value *);
  Value *value = create(kind, count, sizeof(Value) + item_bytes, error);
  if (value != NULL) value->items = memset(value + 1, 0, item_bytes);
  return value;
}

static void release_all(Value *const *values, size_t count) {
  for (size_t i = 0; i < count; i++) value_release(values[i]);
}

static bool all_present(Value *const *values, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (values[i] == NULL) return false;
  return true;
}

Value *value_struct(Value *const *items, size_t count, Error *error) {
  Value *value = all_present(items, count) ? value_container(VALUE_STRUCT, count, error) : NULL;
  if (value == NULL) release_all(items, count);
  for (size_t i = 0; value != NULL && i < count; i++) value->items[i] = items[i];
  return value;
}

Value *value_federated(const Placement *placement, size_t count, Error *error) {
  Value *value = value_container(VALUE_FEDERATED, count, error);
  if (value != NULL) value->placement = placement;
  return value;
}

Value *value_all_equal(const Placement *placement, Value *member, Error *error) {
  Value *value = value_struct(&member, 1, error);
  if (value == NULL) return NULL;
  value->kind = VALUE_FEDERATED;
  value->placement = placement;
  value->all_equal = true;
  return value;
}

Value *value_backed(ValueKind kind, size_t count, const Backing *backing, void *state,
                    Error *error) {
  Value *value = create(kind, count, sizeof(Value), error);
  if (value == NULL) {
    if (backing->destroy != NULL) backing->destroy(state);
    return NULL;
  }
  value->placement = kind == VALUE_FEDERATED ? &placement_clients : NULL;
  value->backing = backing;
  value->state = state;
  return value;
}

static Value *load_repeated(void *member, size_t index, Error *error) {
  (void)index, (void)error;
  return value_retain(member);
}

static void destroy_repeated(void *member) { value_release(member); }

Value *value_repeated(Value *member, size_t count, Error *error) {
  static const Backing repeated = {.load = load_repeated, .destroy = destroy_repeated};
  return member != NULL ? value_backed(VALUE_FEDERATED, count, &repeated, member, error) : NULL;
}

Value *value_member(const Value *federated, size_t index, Error *error) {
  if (federated->items == NULL) return federated->backing->load(federated->state, index, error);
  return value_retain(federated->items[federated->all_equal ? 0 : index]);
}

void value_leaves(Value *value, const Type *type, Value **leaves) {
  if (type->kind != TYPE_STRUCT) *leaves = value;
  for (size_t i = 0; i < type->count; i++)
    value_leaves(value->items[i], type->fields[i].type, leaves + type->fields[i].first_leaf);
}

Value *value_from_leaves(const Type *type, Value *const *leaves, Error *error) {
  if (type->kind != TYPE_STRUCT) return *leaves;
  Value *value = all_present(leaves, type->leaf_count)
                     ? value_container(VALUE_STRUCT, type->count, error)
                     : NULL;
  size_t taken = 0;
  for (size_t i = 0; value != NULL && i < type->count; i++) {
    value->items[i] = value_from_leaves(type->fields[i].type, leaves + taken, error);
    taken += type->fields[i].type->leaf_count;
    if (value->items[i] != NULL) continue;
    value_release(value);
    value = NULL;
  }
  release_all(leaves + taken, type->leaf_count - taken);
  return value;
}

static bool mismatch(const Value *value, const Type *type, Error *error) {
  const char *wanted = "expected a value of type";
  if (value->kind == VALUE_TENSOR) {
    Shape shape = value_shape(value);
    return fail(error, HANSA_DATA_ERROR, "%s %s, found %s", wanted, type_label(type).text,
                shape_label(&shape).text);
  }
  if (value->kind == VALUE_STRUCT)
    return fail(error, HANSA_DATA_ERROR, "%s %s, found a struct of %zu", wanted,
                type_label(type).text, value->count);
  if (value->kind == VALUE_FEDERATED)
    return fail(error, HANSA_DATA_ERROR, "%s %s, found %s at %s", wanted, type_label(type).text,
                value->all_equal ? "one value" : "a list of values", value->placement->name);
  return fail(error, HANSA_DATA_ERROR, "%s %s, found a %s", wanted, type_label(type).text,
              value->kind == VALUE_SEQUENCE ? "sequence" : "function");
}

static bool outside_fits(const Value *value, const Type *type) {
  switch (type->kind) {
  case TYPE_TENSOR:
    if (value->kind != VALUE_TENSOR || value->dtype != type->shape.dtype) return false;
    if (type->shape.rank != UNKNOWN && type->shape.rank != value->rank) return false;
    for (int axis = 0; axis < type->shape.rank; axis++)
      if (type->shape.dims[axis] != UNKNOWN && type->shape.dims[axis] != value->dims[axis])
        return false;
    return true;
  case TYPE_STRUCT: return value->kind == VALUE_STRUCT && value->count == type->count;
  case TYPE_SEQUENCE: return value->kind == VALUE_SEQUENCE;
  case TYPE_FUNCTION: return value->kind == VALUE_FUNCTION;
  case TYPE_FEDERATED:
    return value->kind == VALUE_FEDERATED && value->placement == type->placement &&
           (value->all_equal || !type->all_equal);
  case TYPE_PLACEMENT: break;
  }
  return false;
}

bool value_check(const Value *value, const Type *type, Error *error) {
  /* A client's batches may be passed in every round, and each call checks them on its way in. */
  _Atomic uint64_t *checked = &((Value *)value)->checked;
  bool remembers = type->kind == TYPE_SEQUENCE;
  if (remembers && atomic_load_explicit(checked, memory_order_relaxed) == type->serial) return true;
  if (!outside_fits(value, type)) return mismatch(value, type, error);
  for (size_t i = 0; value->items != NULL && i < value->count; i++) {
    const Field *field = type->kind == TYPE_STRUCT ? &type->fields[i] : NULL;
    if (value_check(value->items[i], field != NULL ? field->type : type->item, error)) continue;
    if (field == NULL)
      return fail_note(error, "in %s %zu", type->kind == TYPE_SEQUENCE ? "element" : "member", i);
    return field->name != NULL ? fail_note(error, "in field '%s'", field->name)
                               : fail_note(error, "in field %zu", i);
  }
  if (remembers) atomic_store_explicit(checked, type->serial, memory_order_relaxed);
  return true;
}

size_t value_byte_count(const Value *value) {
  size_t total = sizeof *value;
  if (value->backing != NULL && value->backing->byte_count != NULL)
    total += value->backing->byte_count(value->state);
  if (value->kind == VALUE_TENSOR) total += value->count * dtype_size(value->dtype);
  for (size_t i = 0; value->dtype == DTYPE_STRING && i < value->count; i++)
    total += ((const String *)value->data)[i].length;
  for (size_t i = 0; value->items != NULL && i < value->count; i++)
    total += value_byte_count(value->items[i]);
  return total;
}
