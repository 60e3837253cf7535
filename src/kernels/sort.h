/* Sorting numbers along an axis, in time linear in their number. NaN comes last. */
#ifndef HANSA_KERNELS_SORT_H
#define HANSA_KERNELS_SORT_H

#include "kernels/reduce.h"

static inline size_t sort_scratch_bytes(AxisView view) {
  return 2 * view.extent * sizeof(uint64_t);
}

static inline size_t argsort_scratch_bytes(AxisView view) {
  return sort_scratch_bytes(view) + 2 * view.extent * sizeof(int32_t);
}

/* FLOAT. */
void sort_run(DType dtype, AxisView view, void *out, const void *input, void *scratch);
/* FLOAT, int32 and int64, with an extent below 2^31. Equal elements keep their order. */
void argsort_run(DType dtype, AxisView view, int32_t *out, const void *input, void *scratch);

/* These sort a list in place, and need no scratch. None may be NaN. */
void sort_floats(float *numbers, size_t count);
void sort_doubles(double *numbers, size_t count);
void sort_sizes(size_t *numbers, size_t count);

#endif
