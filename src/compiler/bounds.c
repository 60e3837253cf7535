#include "compiler/bounds.h"

#include <math.h>

#include "ops/tensor.h"

/* Beyond this an int32 may have wrapped. An int64 is held to it too, so that doubles are exact. */
#define LARGEST 2147483647.0

static bool is_index(DType dtype) { return dtype == DTYPE_INT32 || dtype == DTYPE_INT64; }

static Bounds between(double least, double most) {
  return (Bounds){true, least >= -LARGEST ? least : -INFINITY, most <= LARGEST ? most : INFINITY};
}

/* A result that may have wrapped could lie anywhere. */
static Bounds unless_wrapped(double least, double most) {
  return least >= -LARGEST && most <= LARGEST ? between(least, most) : (Bounds){0};
}

static Bounds opened(Bounds bounds) {
  return bounds.are_known ? bounds : between(-INFINITY, INFINITY);
}

static Bounds either(Bounds a, Bounds b) {
  return between(fmin(a.least, b.least), fmax(a.most, b.most));
}

Bounds bounds_of_constant(const Value *value) {
  if (value == NULL || value->kind != VALUE_TENSOR || !is_index(value->dtype) || value->count == 0)
    return (Bounds){0};
  double least = INFINITY, most = -INFINITY;
  for (size_t i = 0; i < value->count; i++) {
    double x = (double)value_integer(value, i);
    least = fmin(least, x), most = fmax(most, x);
  }
  return unless_wrapped(least, most);
}

static bool only_moves_elements(const Op *op) {
  static const Op *const moving[] = {
      &op_reshape, &op_reshape_like, &op_insert_axes, &op_transpose, &op_broadcast_like,
      &op_slice,   &op_slice_like,   &op_same_shape,  &op_gather,    &op_stop_gradient};
  for (size_t i = 0; i < COUNT_OF(moving); i++)
    if (op == moving[i]) return true;
  return false;
}

static Bounds of_size(const Shape *shape, const Value *axes) {
  double size = axes->count == 0 ? (double)shape_elements(shape) : 1;
  if (axes->count > 1) return (Bounds){0};
  if (axes->count == 1) {
    int64_t axis = *(const int64_t *)axes->data;
    size = (double)shape->dims[axis < 0 ? axis + shape->rank : axis];
  }
  return unless_wrapped(size, size);
}

static Bounds of_pair(const Op *op, Bounds a, Bounds b) {
  if (op == &op_minimum) return between(fmin(a.least, b.least), fmin(a.most, b.most));
  if (op == &op_maximum) return between(fmax(a.least, b.least), fmax(a.most, b.most));
  if (op == &op_concatenate) return either(a, b);
  if (op == &op_modulo && b.least > 0) return between(0, b.most - 1);
  if (!isfinite(a.least + a.most + b.least + b.most)) return (Bounds){0};
  if (op == &op_add) return unless_wrapped(a.least + b.least, a.most + b.most);
  if (op == &op_subtract) return unless_wrapped(a.least - b.most, a.most - b.least);
  if (op != &op_multiply) return (Bounds){0};
  double p = a.least * b.least, q = a.least * b.most, r = a.most * b.least, s = a.most * b.most;
  return unless_wrapped(fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s)));
}

Bounds bounds_of_call(const TensorCall *call, const Node *const *operands, const Fact *const *facts,
                      DType result) {
  const Op *op = call->op;
  if (!is_index(result)) return (Bounds){0};
  if (op == &op_size) return of_size(&call->shapes[0], operands[1]->literal.value);
  if (op == &op_iota) return unless_wrapped(0, (double)call->integers[0][0] - 1);
  Bounds first = opened(facts[0]->bounds);
  if (op == &op_cast)
    return call->shapes[0].dtype == DTYPE_BOOL ? between(0, 1)
                                               : unless_wrapped(first.least, first.most);
  if (only_moves_elements(op)) return facts[0]->bounds;
  if (op == &op_select) return either(opened(facts[1]->bounds), opened(facts[2]->bounds));
  return op_parameter_count(op) > 1 ? of_pair(op, first, opened(facts[1]->bounds)) : (Bounds){0};
}
