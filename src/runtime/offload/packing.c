#include "runtime/offload/packing.h"

#include <string.h>

#include "values/sequence.h"

typedef struct {
  LIST(Value *) tensors;
  Tables *tables;
  Error *error;
} Packer;

const Batching *tables_find(const Tables *tables, int64_t number) {
  for (size_t i = 0; i < tables->count; i++)
    if (tables->items[i]->table == number) return tables->items[i];
  return NULL;
}

/* The leaves of the values, as a row for each leaf. They are borrowed. */
static Value **leaves_by_row(const Type *type, Value *const *values, size_t count, Error *error) {
  size_t width = type->leaf_count;
  Value **rows = memory_allocate((count + 1) * width + 1, sizeof *rows, error);
  for (size_t i = 0; rows != NULL && i < count; i++) {
    Value **own = rows + count * width;
    value_leaves(values[i], type, own);
    for (size_t leaf = 0; leaf < width; leaf++) rows[leaf * count + i] = own[leaf];
  }
  return rows;
}

/* ---- Packing ---- */

/* Takes the tensor, and gives it back borrowed. */
static Value *add(Packer *packer, Value *tensor) {
  if (tensor != NULL && list_push(&packer->tensors, tensor, packer->error)) return tensor;
  value_release(tensor);
  return NULL;
}

static Value *add_vector(Packer *packer, DType dtype, size_t count) {
  return add(packer, value_tensor(&(Shape){dtype, 1, {(int64_t)count}}, packer->error));
}

static bool have_one_shape(const Value *a, const Value *b) {
  return a->rank == b->rank &&
         (a->rank == 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0);
}

static bool pack_shapes(Packer *packer, Value *const *tensors, size_t count) {
  int rank = 0;
  bool are_same = true;
  for (size_t i = 0; i < count; i++) {
    if (tensors[i]->rank > rank) rank = tensors[i]->rank;
    are_same = are_same && have_one_shape(tensors[i], tensors[0]);
  }
  if (are_same && count > 0) count = 1;
  Value *shapes =
      add(packer, value_tensor(&(Shape){DTYPE_INT64, 2, {(int64_t)count, rank}}, packer->error));
  int64_t *size = shapes != NULL ? shapes->data : NULL;
  for (size_t i = 0; shapes != NULL && i < count; i++)
    for (int axis = 0; axis < rank; axis++)
      *size++ = axis < tensors[i]->rank ? tensors[i]->dims[axis] : UNKNOWN;
  return shapes != NULL;
}

static bool pack_tensors(Packer *packer, DType dtype, Value *const *tensors, size_t count) {
  if (!pack_shapes(packer, tensors, count)) return false;
  if (count == 1) return add(packer, value_retain(tensors[0])) != NULL;
  Shape shape = {dtype, 1, {0}};
  for (size_t i = 0; i < count; i++) shape.dims[0] += (int64_t)tensors[i]->count;
  Value *all = value_tensor(&shape, packer->error);
  for (size_t i = 0, at = 0; all != NULL && i < count; i++) {
    size_t byte_count = tensors[i]->count * dtype_size(dtype);
    if (byte_count > 0) memcpy((char *)all->data + at, tensors[i]->data, byte_count);
    at += byte_count;
  }
  if (all == NULL || dtype != DTYPE_STRING) return add(packer, all) != NULL;
  Value *owner = value_tensor_copy(&shape, all->data, packer->error);
  value_release(all);
  return add(packer, owner) != NULL;
}

/* The batching that they all share, if it has a table and the type gives the sizes of its rows. */
static const Batching *common_table(const Type *element, Value *const *sequences, size_t count) {
  const Batching *first = count > 0 ? batches_batching(sequences[0]) : NULL;
  for (size_t i = 0; i < count; i++) {
    const Batching *own = batches_batching(sequences[i]);
    if (own == NULL || own->table == 0 || own->table != first->table) return NULL;
  }
  for (size_t i = 0; i < element->leaf_count; i++) {
    const Shape *shape = &type_leaf(element, i)->shape;
    if (shape->rank < 1 || shape_product(shape, 1, shape->rank) == UNKNOWN) return NULL;
  }
  return first;
}

static bool pack_stored(Packer *packer, const Batching *batching, Value *const *sequences,
                        size_t count, size_t batch_count) {
  size_t row_count = 0;
  for (size_t i = 0; i < count; i++) row_count += batches_row_count(sequences[i]);
  int64_t numbers[] = {batching->table, (int64_t)batching->rows->count};
  Value *sizes = NULL, *positions = NULL;
  if (add(packer, value_tensor_copy(&(Shape){DTYPE_INT64, 1, {2}}, numbers, packer->error)) ==
          NULL ||
      (sizes = add_vector(packer, DTYPE_INT64, batch_count)) == NULL ||
      (positions = add_vector(packer, DTYPE_UINT32, row_count)) == NULL)
    return false;
  for (size_t i = 0, batch = 0, row = 0; i < count; i++) {
    if (!batches_list_positions(sequences[i], (int64_t *)sizes->data + batch,
                                (uint32_t *)positions->data + row, packer->error))
      return false;
    batch += sequences[i]->count;
    row += batches_row_count(sequences[i]);
  }
  return tables_find(packer->tables, batching->table) != NULL ||
         list_push(packer->tables, batching, packer->error);
}

static bool pack_all(Packer *packer, const Type *type, Value *const *values, size_t count,
                     const bool *wanted);

static bool pack_elements(Packer *packer, const Type *element, Value *const *sequences,
                          size_t count, size_t total) {
  Value *all = value_container(VALUE_STRUCT, total, packer->error);
  bool ok = all != NULL && add_vector(packer, DTYPE_INT64, 0) != NULL;
  for (size_t i = 0, at = 0; ok && i < count; i++) {
    Value *listed = sequence_listed(sequences[i], element, packer->error);
    ok = listed != NULL;
    for (size_t j = 0; ok && j < listed->count; j++)
      all->items[at++] = value_retain(listed->items[j]);
    value_release(listed);
  }
  ok = ok && pack_all(packer, element, all->items, total, NULL);
  value_release(all);
  return ok;
}

static bool pack_sequences(Packer *packer, const Type *element, Value *const *sequences,
                           size_t count) {
  Value *lengths = add_vector(packer, DTYPE_INT64, count);
  if (lengths == NULL) return false;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    if (iterable_source(sequences[i]) != NULL)
      return fail(packer->error, HANSA_USAGE_ERROR, "only the native engine reads an iterable");
    ((int64_t *)lengths->data)[i] = (int64_t)sequences[i]->count;
    total += sequences[i]->count;
  }
  const Batching *batching =
      packer->tables != NULL ? common_table(element, sequences, count) : NULL;
  return batching != NULL ? pack_stored(packer, batching, sequences, count, total)
                          : pack_elements(packer, element, sequences, count, total);
}

static bool pack_all(Packer *packer, const Type *type, Value *const *values, size_t count,
                     const bool *wanted) {
  Value **rows = leaves_by_row(type, values, count, packer->error);
  bool ok = rows != NULL;
  for (size_t i = 0; ok && i < type->leaf_count; i++) {
    const Type *leaf = type_leaf(type, i);
    if (wanted != NULL && !wanted[i]) continue;
    ok = leaf->kind == TYPE_SEQUENCE
             ? pack_sequences(packer, leaf->member, rows + i * count, count)
             : pack_tensors(packer, leaf->shape.dtype, rows + i * count, count);
  }
  memory_free((void *)rows);
  return ok;
}

Value *pack_values(const Type *type, Value *const *values, size_t count, const bool *wanted,
                   Tables *tables, Error *error) {
  Packer packer = {.tables = tables, .error = error};
  Value *packed = NULL;
  if (pack_all(&packer, type, values, count, wanted))
    packed = value_struct(packer.tensors.items, packer.tensors.count, error);
  else
    for (size_t i = 0; i < packer.tensors.count; i++) value_release(packer.tensors.items[i]);
  memory_free((void *)packer.tensors.items);
  return packed;
}

/* ---- Unpacking. Each function moves *next past the tensors that it has read. ---- */

static Value *unpack_tensors(Value *const **next, size_t count, Error *error) {
  const Value *shapes = *(*next)++, *all = *(*next)++;
  Value *tensors = value_container(VALUE_STRUCT, count, error);
  size_t rank = (size_t)shapes->dims[1], stride = shapes->dims[0] > 1 ? rank : 0;
  for (size_t i = 0, at = 0; tensors != NULL && i < count; i++) {
    const int64_t *sizes = (const int64_t *)shapes->data + i * stride;
    Shape shape = {.dtype = all->dtype};
    for (; (size_t)shape.rank < rank && sizes[shape.rank] != UNKNOWN; shape.rank++)
      shape.dims[shape.rank] = sizes[shape.rank];
    tensors = value_fill(tensors, i, value_tensor_copy(&shape, (char *)all->data + at, error));
    at += shape_bytes(&shape);
  }
  return tensors;
}

static Value *unpack_all(const Type *type, Value *const **next, size_t count, Error *error);

static Value *unpack_sequences(const Type *element, Value *const **next, size_t count,
                               Error *error) {
  const int64_t *lengths = (*next)[0]->data;
  *next += 2;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) total += (size_t)lengths[i];
  Value *all = unpack_all(element, next, total, error);
  Value *sequences = all != NULL ? value_container(VALUE_STRUCT, count, error) : NULL;
  for (size_t i = 0, at = 0; sequences != NULL && i < count; i++) {
    Value *sequence = value_container(VALUE_SEQUENCE, (size_t)lengths[i], error);
    for (size_t j = 0; sequence != NULL && j < sequence->count; j++)
      sequence->items[j] = value_retain(all->items[at++]);
    sequences = value_fill(sequences, i, sequence);
  }
  value_release(all);
  return sequences;
}

static Value *unpack_all(const Type *type, Value *const **next, size_t count, Error *error) {
  size_t width = type->leaf_count;
  Value **leaves = memory_allocate(width + 1, sizeof *leaves, error);
  Value *rows = leaves != NULL ? value_container(VALUE_STRUCT, width, error) : NULL;
  for (size_t i = 0; rows != NULL && i < width; i++) {
    const Type *leaf = type_leaf(type, i);
    rows =
        value_fill(rows, i,
                   leaf->kind == TYPE_SEQUENCE ? unpack_sequences(leaf->member, next, count, error)
                                               : unpack_tensors(next, count, error));
  }
  Value *values = rows != NULL ? value_container(VALUE_STRUCT, count, error) : NULL;
  for (size_t i = 0; values != NULL && i < count; i++) {
    for (size_t leaf = 0; leaf < width; leaf++)
      leaves[leaf] = value_retain(rows->items[leaf]->items[i]);
    values = value_fill(values, i, value_from_leaves(type, leaves, error));
  }
  value_release(rows);
  memory_free((void *)leaves);
  return values;
}

Value *unpack_values(const Type *type, Value *const *tensors, size_t count, Error *error) {
  Value *values = unpack_all(type, &tensors, count, error);
  for (size_t i = 0; values != NULL && i < count; i++)
    if (!value_check(values->items[i], type, error)) return value_release(values), NULL;
  return values;
}
