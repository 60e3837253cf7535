#include "types/shape.h"

#include <inttypes.h>
#include <stdio.h>

bool shape_check(const Shape *shape, Error *error) {
  if (!dtype_in(shape->dtype, DTYPES_ALL))
    return fail(error, HANSA_DATA_ERROR, "%d is not the number of a dtype", (int)shape->dtype);
  if (shape->rank < UNKNOWN || shape->rank > MAX_RANK)
    return fail(error, HANSA_LIMIT_ERROR, "a tensor may have at most %d axes, not %d", MAX_RANK,
                shape->rank);
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = shape->dims[axis];
    if (size < UNKNOWN)
      return fail(error, HANSA_DATA_ERROR, "a tensor cannot have a size of %" PRId64, size);
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > MAX_ELEMENTS))
      return fail(error, HANSA_LIMIT_ERROR, "%s has more than the limit of 2^48 elements",
                  shape_label(shape).text);
  }
  return true;
}

bool shape_is_known(const Shape *shape) {
  return shape->rank != UNKNOWN && shape_product(shape, 0, shape->rank) != UNKNOWN;
}

bool shape_equal(const Shape *a, const Shape *b) {
  if (a->dtype != b->dtype || a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

bool shape_accepts(const Shape *target, const Shape *source) {
  if (target->dtype != source->dtype) return false;
  if (target->rank == UNKNOWN) return true;
  if (target->rank != source->rank) return false;
  for (int axis = 0; axis < target->rank; axis++)
    if (target->dims[axis] != UNKNOWN && target->dims[axis] != source->dims[axis]) return false;
  return true;
}

int64_t shape_product(const Shape *shape, int first, int end) {
  int64_t product = 1;
  for (int axis = first; axis < end; axis++) {
    if (shape->dims[axis] == UNKNOWN) return UNKNOWN;
    product *= shape->dims[axis];
  }
  return product;
}

Label shape_label(const Shape *shape) {
  Label label;
  const char *name = dtype_name(shape->dtype);
  char *at = label.text;
  at += shape->rank == UNKNOWN ? sprintf(at, "'%s'(shape=None)", name) : sprintf(at, "%s", name);
  for (int axis = 0; axis < shape->rank; axis++) {
    *at++ = axis == 0 ? '[' : ',';
    int64_t size = shape->dims[axis];
    at += size == UNKNOWN ? sprintf(at, "?") : sprintf(at, "%" PRId64, size);
  }
  if (shape->rank > 0) sprintf(at, "]");
  return label;
}
