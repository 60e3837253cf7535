/* Holds a float kernel against plain float64 loops. */
#ifndef HANSA_TESTS_KERNELS_TRIAL_H
#define HANSA_TESTS_KERNELS_TRIAL_H

#include <criterion/criterion.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "kernels/dispatch.h"
#include "types/dtype.h"

enum { TRIAL_OPERANDS = 3 };

typedef struct Trial Trial;
struct Trial {
  char label[200];
  const void *subject; /* what is computed, for `run` */
  void (*run)(const Trial *trial, DType dtype, void *out, const void *const *operands);
  size_t counts[TRIAL_OPERANDS], out_count;
  double *operands[TRIAL_OPERANDS], *expected;
  /* The error allowed is the dtype's epsilon times `absolute + relative * |expected|`. */
  double absolute, relative;
};

/* Fills the operands with float32 numbers in (-1, 1), and `expected` with zeros. */
void trial_start(Trial *trial);
/* Runs as float32 on each instruction set, and as float64. Every buffer lies once against a page
 * that may not be touched, and once elsewhere, which must give the same bits. */
void trial_check(const Trial *trial);
/* Aligned scratch space that is full of NaN, and ends at such a page. */
void *trial_scratch(size_t byte_count);
/* A seeded number below `bound`. */
size_t pick(size_t bound);

#endif
