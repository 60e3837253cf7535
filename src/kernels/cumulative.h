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

#endif
