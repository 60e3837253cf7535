/* Cholesky factors and triangular systems, for FLOAT and sizes below 2^31. Only the lower triangle
 * of a square operand is read. */
#ifndef HANSA_KERNELS_TRIANGULAR_H
#define HANSA_KERNELS_TRIANGULAR_H

#include "types/shape.h"

typedef struct {
  DType dtype;
  size_t size;     /* of each side of the square */
  size_t columns;  /* of the right side of a system */
  bool transposed; /* the system's matrix is the transpose of the lower triangle */
} Triangle;

/* The first column whose pivot is not positive, and all later ones, are NaN. */
void cholesky_run(const Triangle *triangle, void *out, const void *input);
void triangle_solve(const Triangle *triangle, void *out, const void *lower, const void *right);

#endif
