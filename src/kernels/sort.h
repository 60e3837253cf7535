/* Sorting floats along an axis, in time linear in their number. NaN comes last. */
#ifndef HANSA_KERNELS_SORT_H
#define HANSA_KERNELS_SORT_H

#include "kernels/reduce.h"

static inline size_t sort_scratch_bytes(AxisView view) {
  return 2 * view.extent * sizeof(uint64_t);
}

void sort_run(DType dtype, AxisView view, void *out, const void *input, void *scratch);

#endif
