/* Kernels that move elements without looking at them, and their adjoints. */
#ifndef HANSA_KERNELS_MOVEMENT_H
#define HANSA_KERNELS_MOVEMENT_H

#include "kernels/elementwise.h"
#include "kernels/reduce.h"

/* Axis i of the result is axis order[i] of the input. */
void transpose_run(const Shape *input_shape, const int *order, void *out, const void *input);

/* Row i of the `outer` rows is `row_bytes` long, and starts at i * stride on each side. */
void copy_rows(size_t outer, size_t row_bytes, void *out, size_t out_stride, const void *input,
               size_t input_stride);

/* Indices are int32 or int64. */
typedef struct {
  DType dtype, index_dtype;
  AxisView table; /* the indexed tensor */
  size_t index_count;
} Indexing;

/* out[o, i, n] = table[o, indices[i], n]. False if an index is outside [0, extent). */
bool gather_run(const Indexing *indexing, void *out, const void *table, const void *indices);
/* Fills `table` with `start`, which may be itself, or with NULL zeros. Then it combines each row,
 * in order, with the one at its index. With ELEMENT_ADD that is the adjoint of gather_run. */
bool scatter_run(const Indexing *indexing, ElementFunction function, void *table, const void *start,
                 const void *rows, const void *indices);

#endif
