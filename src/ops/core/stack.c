/* Operations that turn a sequence into tensors, and back. */
#include <string.h>

#include "ops/core/rules.h"
#include "values/sequence.h"

static Shape with_first_axis(const Shape *shape, int64_t size) {
  Shape longer = {shape->dtype, shape->rank + 1, {size}};
  for (int axis = 0; axis < shape->rank && axis + 1 < MAX_RANK; axis++)
    longer.dims[axis + 1] = shape->dims[axis];
  return longer;
}

static Shape without_first_axis(const Shape *shape) {
  Shape shorter = {.dtype = shape->dtype, .rank = shape->rank - 1};
  for (int axis = 1; axis < shape->rank; axis++) shorter.dims[axis - 1] = shape->dims[axis];
  return shorter;
}

/* The type with an axis more for stack, less for unstack, or longer for concatenate_all. */
static const Type *reshaped(Builder *builder, Operand operand, const Type *type) {
  if (builder_failed(builder)) return NULL;
  if (type->kind == TYPE_STRUCT) {
    Field *fields = builder_allocate(builder, type->count, sizeof *fields);
    if (fields == NULL) return NULL;
    for (size_t i = 0; i < type->count; i++)
      fields[i] =
          (Field){type->fields[i].name, reshaped(builder, operand, type->fields[i].type), 0};
    return type_struct(builder->types, fields, type->count, builder->error);
  }
  if (type->kind != TYPE_TENSOR || (operand.op != &op_stack && type->shape.rank == 0))
    return fail_operand(builder, operand, "tensors with at least one axis");
  if (type->shape.rank == UNKNOWN) return type;
  Shape shape = operand.op == &op_stack ? type->shape : without_first_axis(&type->shape);
  if (operand.op != &op_unstack) shape = with_first_axis(&shape, UNKNOWN);
  return type_tensor(builder->types, &shape, builder->error);
}

static const Type *stack_type(Builder *builder, const Op *op, const Type *argument) {
  Operand sequence = operand_of(op, argument, 0);
  return reshaped(builder, sequence, expect_element(builder, sequence));
}

static const Type *unstack_type(Builder *builder, const Op *op, const Type *argument) {
  Operand value = operand_of(op, argument, 0);
  const Type *element = reshaped(builder, value, expect_local(builder, value));
  if (element != NULL && element->leaf_count == 0)
    return fail_operand(builder, value, "at least one tensor");
  return type_sequence(builder->types, element, builder->error);
}

/* What the element adds to the result: its rows, and the shape of one. */
static int64_t rows_of(const Op *op, const Shape *element, Shape *row) {
  bool is_row = op == &op_stack || element->rank == 0;
  *row = is_row ? *element : without_first_axis(element);
  return is_row ? 1 : element->dims[0];
}

static bool count_joined(const Op *op, Value *const *parts, size_t count, Shape *row,
                         int64_t *total, Error *error) {
  for (size_t i = 0; i < count; i++) {
    Shape element = value_shape(parts[i]), own;
    if (__builtin_add_overflow(*total, rows_of(op, &element, &own), total)) *total = INT64_MAX;
    if (i == 0) *row = own;
    if (shape_equal(&own, row)) continue;
    error_set(error, HANSA_RUN_ERROR, "%s needs %s of one shape, but got %s and %s", op->name,
              op == &op_stack ? "elements" : "rows", shape_label(row).text, shape_label(&own).text);
    return fail_hint(error, "pad or slice them to one size first, with sequence_map");
  }
  return true;
}

static Value *stack_tensors(const Op *op, const Type *type, Value *const *parts, size_t count,
                            Error *error) {
  Shape empty = shape_when_empty(&type->shape), row;
  int64_t total = 0;
  rows_of(op, &empty, &row);
  if (!count_joined(op, parts, count, &row, &total, error)) return NULL;
  Shape shape = with_first_axis(&row, total);
  Value *result = shape_check(&shape, error) ? value_tensor(&shape, error) : NULL;
  for (size_t i = 0, at = 0; result != NULL && i < count; i++) {
    size_t byte_count = parts[i]->count * dtype_size(shape.dtype);
    if (byte_count > 0) memcpy((char *)result->data + at, parts[i]->data, byte_count);
    at += byte_count;
  }
  if (result == NULL || shape.dtype != DTYPE_STRING) return result;
  Value *owner = value_tensor_copy(&shape, result->data, error);
  value_release(result);
  return owner;
}

/* `parts` are the same part of every element. */
static Value *stack_parts(const Op *op, const Type *type, Value *const *parts, size_t count,
                          Error *error) {
  if (type->kind == TYPE_TENSOR) return stack_tensors(op, type, parts, count, error);
  Value **fields = memory_allocate(count, sizeof *fields, error);
  Value *result = fields != NULL ? value_container(VALUE_STRUCT, type->count, error) : NULL;
  bool filled = result != NULL;
  for (size_t field = 0; filled && field < type->count; field++) {
    for (size_t i = 0; i < count; i++) fields[i] = parts[i]->items[field];
    result->items[field] = stack_parts(op, type->fields[field].type, fields, count, error);
    filled = result->items[field] != NULL;
  }
  memory_free((void *)fields);
  return value_if(filled, result);
}

static Value *stack(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  const Type *element = type->parameter->member;
  Value *sequence = sequence_listed(argument, element, evaluator->error);
  if (sequence == NULL) return NULL;
  Value *result = stack_parts(op, element, sequence->items, sequence->count, evaluator->error);
  value_release(sequence);
  return result;
}

/* Finds the size that all first axes share. It starts as UNKNOWN. */
static bool count_rows(const Value *value, int64_t *count, Error *error) {
  if (value->kind == VALUE_STRUCT) {
    for (size_t i = 0; i < value->count; i++)
      if (!count_rows(value->items[i], count, error)) return false;
    return true;
  }
  if (value->rank > 0 && *count == UNKNOWN) *count = value->dims[0];
  if (value->rank > 0 && *count == value->dims[0]) return true;
  Shape shape = value_shape(value);
  return fail(error, HANSA_RUN_ERROR, "unstack needs first axes of one size, which %s lacks",
              shape_label(&shape).text);
}

static Value *take_row(const Value *value, size_t index, Error *error) {
  if (value->kind == VALUE_TENSOR) {
    Shape whole = value_shape(value), row = without_first_axis(&whole);
    return value_tensor_copy(&row, (const char *)value->data + index * shape_bytes(&row), error);
  }
  Value *result = value_container(VALUE_STRUCT, value->count, error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < value->count; i++) {
    result->items[i] = take_row(value->items[i], index, error);
    filled = result->items[i] != NULL;
  }
  return value_if(filled, result);
}

static Value *unstack(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  int64_t count = UNKNOWN;
  if (!count_rows(argument, &count, evaluator->error)) return NULL;
  Value *result = value_container(VALUE_SEQUENCE, (size_t)count, evaluator->error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < result->count; i++) {
    result->items[i] = take_row(argument, i, evaluator->error);
    filled = result->items[i] != NULL;
  }
  return value_if(filled, result);
}

const Op op_stack = {
    .name = "stack",
    .summary = "Joins the elements of a sequence along a new first axis.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "sequence"}},
    .build = build_on_sequence,
    .type = stack_type,
    .evaluate = stack,
};

const Op op_concatenate_all = {
    .name = "concatenate_all",
    .summary = "Joins the elements of a sequence along their first axis, as batches into one.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "sequence"}},
    .build = build_on_sequence,
    .type = stack_type,
    .evaluate = stack,
};

const Op op_unstack = {
    .name = "unstack",
    .summary = "The sequence of the rows of a tensor, or of all the tensors of a struct.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "value"}},
    .build = build_on_sequence,
    .type = unstack_type,
    .evaluate = unstack,
};
