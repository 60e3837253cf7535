/* A tensor's dtype and sizes. In a type, sizes or the rank may be unknown; in a value, never. */
#ifndef HANSA_TYPES_SHAPE_H
#define HANSA_TYPES_SHAPE_H

#include <stdint.h>

#include "base/error.h"
#include "types/dtype.h"

enum { MAX_RANK = 12, UNKNOWN = -1 };

/* Far above any memory, and low enough that byte counts and their sums cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

typedef struct {
  DType dtype;
  int rank;               /* or UNKNOWN */
  int64_t dims[MAX_RANK]; /* each a size or UNKNOWN; row-major */
} Shape;

/* Refuses an invalid dtype, a negative size, and a rank or an element count past the limits. */
bool shape_check(const Shape *shape, Error *error);
bool shape_is_known(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
bool shape_accepts(const Shape *target, const Shape *source);
/* The product of dims[first] to dims[end - 1], or UNKNOWN if one of them is. */
int64_t shape_product(const Shape *shape, int first, int end);

/* For known shapes. */
static inline size_t shape_elements(const Shape *shape) {
  return (size_t)shape_product(shape, 0, shape->rank);
}
static inline size_t shape_bytes(const Shape *shape) {
  return shape_elements(shape) * dtype_size(shape->dtype);
}

/* Returned by value, so that it can stand in a message: fail(..., "%s", shape_label(s).text). */
typedef struct {
  char text[300];
} Label;

Label shape_label(const Shape *shape);

#endif
