#include "kernels/cumulative.h"

#include "kernels/scalar.h"

/* Sums `count` elements that lie `step` apart. A step backwards is one that wraps. */
typedef void RunningSum(void *out, const void *input, size_t at, size_t step, size_t count);

#define DEFINE_SUM(dtype, Total)                                                                   \
  static void sum_##dtype(void *out, const void *input, size_t at, size_t step, size_t count) {    \
    for (Total total = 0; count > 0; count--, at += step) {                                        \
      total += (Total)read_##dtype(input, at);                                                     \
      write_##dtype(out, at, (Value##dtype)total);                                                 \
    }                                                                                              \
  }
EACH_INTEGER(DEFINE_SUM, uint64_t)
EACH_FLOAT(DEFINE_SUM, double)

#define LIST_SUM(dtype, ...) [DTYPE_##dtype] = sum_##dtype,
static RunningSum *const sums[DTYPE_LIMIT] = {EACH_INTEGER(LIST_SUM, ) EACH_FLOAT(LIST_SUM, )};

void cumulation_run(const Cumulation *cumulation, void *out, const void *input) {
  AxisView view = cumulation->view;
  size_t step = cumulation->reverse ? 0 - view.inner : view.inner;
  size_t start = cumulation->reverse ? (view.extent - 1) * view.inner : 0;
  for (size_t lane = 0; view.extent > 0 && lane < view.outer * view.inner; lane++)
    sums[cumulation->dtype](out, input, lane_start(view, lane) + start, step, view.extent);
}

void cumulation_run_within(const Cumulation *cumulation, double *out, const double *input,
                           const double *groups) {
  size_t count = cumulation->view.extent, step = cumulation->reverse ? SIZE_MAX : 1;
  for (size_t lane = 0; count > 0 && lane < cumulation->view.outer; lane++) {
    size_t at = cumulation->reverse ? count - 1 : 0;
    for (double total = 0, group = groups[at]; at < count; group = groups[at], at += step) {
      total = (groups[at] == group ? total : 0) + input[lane * count + at];
      out[lane * count + at] = total;
    }
  }
}

/* In Fenwick's tree, node i holds the sum of as many ranks, up to its own, as its lowest bit says.
 */
bool cumulation_run_below(size_t count, double *out, const double *input, const int32_t *ranks,
                          double *tree) {
  for (size_t i = 0; i < count; i++) tree[i] = 0;
  for (size_t i = 0; i < count; i++) {
    if (ranks[i] < 0 || (size_t)ranks[i] >= count) return false;
    double total = 0;
    for (size_t node = (size_t)ranks[i]; node > 0; node &= node - 1) total += tree[node - 1];
    for (size_t node = (size_t)ranks[i] + 1; node <= count; node += node & -node)
      tree[node - 1] += input[i];
    out[i] = total;
  }
  return true;
}
