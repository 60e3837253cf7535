/* Running sums along an axis. */
#ifndef HANSA_KERNELS_CUMULATIVE_H
#define HANSA_KERNELS_CUMULATIVE_H

#include "kernels/reduce.h"

typedef struct {
  DType dtype; /* INTEGER or FLOAT; integers wrap */
  AxisView view;
  bool reverse;
} Cumulation;

void cumulation_run(const Cumulation *cumulation, void *out, const void *input);
/* For float64 along the last axis, which has one of `groups` for each position. The sum starts
 * again wherever they change. */
void cumulation_run_within(const Cumulation *cumulation, double *out, const double *input,
                           const double *groups);
/* For each number, the sum of the earlier ones that have a lower rank. `tree` is room for `count`.
 * False if a rank is not from 0 to count - 1. */
bool cumulation_run_below(size_t count, double *out, const double *input, const int32_t *ranks,
                          double *tree);

#endif
