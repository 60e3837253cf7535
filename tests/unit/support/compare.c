#include "support/compare.h"

#include <math.h>
#include <string.h>

#include "formats/json_value.h"
#include "kernels/elementwise.h"
#include "values/sequence.h"

static bool is_close(double found, double expected, double tolerance) {
  if (!isfinite(expected)) return isnan(expected) ? isnan(found) : found == expected;
  return fabs(found - expected) <= tolerance * (1 + fabs(expected));
}

static bool elements_agree(DType dtype, const void *found, const void *expected, double tolerance) {
  if (dtype == DTYPE_STRING) {
    const String *a = found, *b = expected;
    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
  }
  if (!dtype_in(dtype, DTYPES_INEXACT)) return memcmp(found, expected, dtype_size(dtype)) == 0;
  double a[2], b[2];
  cast_loop(dtype, DTYPE_COMPLEX128)(1, a, &found, 0);
  cast_loop(dtype, DTYPE_COMPLEX128)(1, b, &expected, 0);
  return is_close(a[0], b[0], tolerance) && is_close(a[1], b[1], tolerance);
}

static bool tensors_agree(const Value *found, const Value *expected, double tolerance) {
  Shape shape = value_shape(found), wanted = value_shape(expected);
  bool same = shape_equal(&shape, &wanted);
  size_t size = dtype_size(shape.dtype);
  for (size_t i = 0; same && i < found->count; i++)
    same = elements_agree(shape.dtype, (const char *)found->data + i * size,
                          (const char *)expected->data + i * size, tolerance);
  return same;
}

static bool agree(Value *found, Value *expected, const Type *type, double tolerance, Error *error);

/* Takes both. */
static bool items_agree(Value *found, Value *expected, const Type *type, double tolerance,
                        Error *error) {
  bool same = found != NULL && expected != NULL && found->count == expected->count;
  for (size_t i = 0; same && i < found->count; i++) {
    Value *a = value_member(found, i, error), *b = value_member(expected, i, error);
    const Type *part = type->kind == TYPE_STRUCT ? type->fields[i].type : type->member;
    same = a != NULL && b != NULL && agree(a, b, part, tolerance, error);
    value_release(a);
    value_release(b);
  }
  value_release(found);
  value_release(expected);
  return same;
}

static bool agree(Value *found, Value *expected, const Type *type, double tolerance, Error *error) {
  if (type->kind == TYPE_TENSOR) return tensors_agree(found, expected, tolerance);
  if (type->kind == TYPE_SEQUENCE)
    return items_agree(sequence_listed(found, type->member, error),
                       sequence_listed(expected, type->member, error), type, tolerance, error);
  return items_agree(value_retain(found), value_retain(expected), type, tolerance, error);
}

bool values_agree(Value *found, Value *expected, const Type *type, double tolerance, Error *error) {
  if (!value_check(found, type, error)) return false;
  if (agree(found, expected, type, tolerance, error)) return true;
  Text a = {0}, b = {0};
  if (json_print_value(found, type, &a, error) && json_print_value(expected, type, &b, error))
    error_set(error, HANSA_RUN_ERROR, "found %.480s\nexpected %.480s", a.items, b.items);
  memory_free(a.items);
  memory_free(b.items);
  return false;
}
