/* Reductions along axes. */
#ifndef HANSA_KERNELS_REDUCE_H
#define HANSA_KERNELS_REDUCE_H

#include "kernels/row_split.h"
#include "types/shape.h"

/* Sums take NUMBER; the others take INTEGER and FLOAT, and let NaN through. With no elements they
 * give 0, the largest value and the lowest value, which for floats are the infinities. */
typedef enum { REDUCE_SUM, REDUCE_MIN, REDUCE_MAX } ReduceFunction;

/* A tensor seen as [outer, extent, inner] around one axis. */
typedef struct {
  size_t outer, extent, inner;
} AxisView;

/* Where one of the outer * inner lanes along the axis starts. Its elements lie `inner` apart. */
static inline size_t lane_start(AxisView view, size_t lane) {
  return lane / view.inner * view.extent * view.inner + lane % view.inner;
}

/* Each pass removes a run of neighbouring axes. */
typedef struct {
  ReduceFunction function;
  DType dtype;
  int pass_count;
  AxisView passes[MAX_RANK / 2];
  size_t scratch_bytes;
} Reduction;

/* Bit i of `reduced_axes` selects axis i. It may be 0, which copies. */
void reduction_prepare(Reduction *reduction, ReduceFunction function, const Shape *input,
                       unsigned reduced_axes);
/* Long float sums are blocked, so that their error grows far more slowly than their length. */
void reduction_run(const Reduction *reduction, void *out, const void *input, void *scratch);

typedef void ReduceKernel(ReduceFunction function, AxisView view, void *out, const void *input);
/* If the reduction is one pass over floats, the kernel for it. Otherwise NULL. */
ReduceKernel *reduction_kernel(const Reduction *reduction);

RowSplit reduction_rows(const Reduction *reduction);
void reduction_run_rows(const Reduction *reduction, void *out, const void *input, size_t count);

/* Of each row. */
void sum_squares(size_t rows, size_t width, double *out, const float *input);

/* INTEGER and FLOAT, with an extent of at least 1. The first largest element wins, NaN first. */
void argmax_run(DType dtype, AxisView view, int32_t *out, const void *input);

#endif
