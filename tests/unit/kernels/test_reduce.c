#include <stdio.h>

#include "kernels/reduce.h"
#include "trial.h"

typedef struct {
  ReduceFunction function;
  Shape shape;
  unsigned axes;
} Subject;

static void reduce(Subject subject, void *out, const void *input) {
  Reduction reduction;
  reduction_prepare(&reduction, subject.function, &subject.shape, subject.axes);
  reduction_run(&reduction, out, input, trial_scratch(reduction.scratch_bytes));
}

static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Subject subject = *(const Subject *)trial->subject;
  subject.shape.dtype = dtype;
  reduce(subject, out, operands[0]);
}

static size_t kept_index(const Subject *subject, size_t index) {
  size_t at = 0, step = 1;
  for (int axis = subject->shape.rank - 1; axis >= 0; axis--) {
    size_t extent = (size_t)subject->shape.dims[axis];
    if (!(subject->axes >> axis & 1)) {
      at += index % extent * step;
      step *= extent;
    }
    index /= extent;
  }
  return at;
}

static void check(Subject subject) {
  Trial trial = {.subject = &subject, .run = run, .out_count = 1};
  size_t count = trial.counts[0] = shape_elements(&subject.shape);
  for (int axis = 0; axis < subject.shape.rank; axis++)
    if (!(subject.axes >> axis & 1)) trial.out_count *= (size_t)subject.shape.dims[axis];
  if (subject.function == REDUCE_SUM && count > 0)
    trial.absolute = (double)count / (double)trial.out_count;
  snprintf(trial.label, sizeof trial.label, "function %d of %.150s over %#x", subject.function,
           shape_label(&subject.shape).text, subject.axes);
  trial_start(&trial);
  if (count > 0 && pick(3) == 0) trial.operands[0][pick(count)] = pick(2) ? NAN : -INFINITY;
  static const double identities[] = {[REDUCE_MIN] = INFINITY, [REDUCE_MAX] = -INFINITY};
  for (size_t at = 0; at < trial.out_count; at++) trial.expected[at] = identities[subject.function];
  for (size_t at = 0; at < count; at++) {
    double value = trial.operands[0][at], *total = &trial.expected[kept_index(&subject, at)];
    if (subject.function == REDUCE_SUM || isnan(value) || isnan(*total))
      *total += value;
    else
      *total = subject.function == REDUCE_MIN ? fmin(*total, value) : fmax(*total, value);
  }
  trial_check(&trial);
}

Test(kernels, reductions_over_any_axes) {
  static const int64_t extents[] = {0, 1, 1, 2, 2, 3, 4, 6, 8, 10, 17, 32, 70, 300};
  for (int round = 0; round < 900; round++) {
    Subject subject = {pick(3), {DTYPE_FLOAT32, (int)pick(6), {0}}, 0};
    for (int axis = 0; axis < subject.shape.rank; axis++)
      subject.shape.dims[axis] = extents[pick(COUNT_OF(extents))];
    subject.axes = pick(1 << subject.shape.rank);
    if (shape_elements(&subject.shape) < 50000 &&
        (subject.shape.rank < 4 || shape_elements(&subject.shape) > 0))
      check(subject);
  }
}

/* A running float32 total would be off by a tenth of a percent. */
Test(kernels, long_sums_stay_accurate) {
  enum { COUNT = 1 << 20 };
  for (int64_t width = 1; width <= 8; width += 7) {
    Subject subject = {REDUCE_SUM, {DTYPE_FLOAT32, 2, {COUNT / width, width}}, 1};
    Trial trial = {"long sum", &subject, run, {COUNT}, (size_t)width, .relative = 16};
    trial_start(&trial);
    for (size_t at = 0; at < COUNT; at++) trial.operands[0][at] = 0.1F;
    for (int64_t at = 0; at < width; at++)
      trial.expected[at] = (double)0.1F * COUNT / (double)width;
    trial_check(&trial);
  }
}

Test(kernels, reductions_of_other_dtypes) {
  int8_t small[] = {127, -128, 1, 5}, totals[2];
  reduce((Subject){REDUCE_SUM, {DTYPE_INT8, 2, {2, 2}}, 1}, totals, small);
  cr_assert(totals[0] == -128 && totals[1] == -123);
  reduce((Subject){REDUCE_MIN, {DTYPE_INT8, 2, {2, 2}}, 2}, totals, small);
  cr_assert(totals[0] == -128 && totals[1] == 1);
  reduce((Subject){REDUCE_MAX, {DTYPE_INT8, 1, {0}}, 1}, totals, small);
  cr_assert(totals[0] == INT8_MIN);
  uint64_t wide = 0;
  reduce((Subject){REDUCE_MIN, {DTYPE_UINT64, 1, {0}}, 1}, &wide, small);
  cr_assert(wide == UINT64_MAX);
  /* 2048 + 1 + 1, which sums in float16 would leave at 2048. */
  uint16_t halves[] = {0x6800, 0x3C00, 0x3C00}, half;
  reduce((Subject){REDUCE_SUM, {DTYPE_FLOAT16, 1, {3}}, 1}, &half, halves);
  cr_assert(half == 0x6801);
  float pairs[] = {1, 2, 10, 20, 100, 200}, pair[2];
  reduce((Subject){REDUCE_SUM, {DTYPE_COMPLEX64, 1, {3}}, 1}, pair, pairs);
  cr_assert(pair[0] == 111 && pair[1] == 222);
}

Test(kernels, argmax_takes_the_first_largest_or_nan) {
  float scores[] = {1, 7, 7, 2, NAN, NAN, -INFINITY, -INFINITY, -INFINITY};
  int32_t places[3];
  argmax_run(DTYPE_FLOAT32, (AxisView){3, 3, 1}, places, scores);
  cr_assert_arr_eq(places, ((int32_t[]){1, 1, 0}), sizeof places);
  int64_t counts[] = {INT64_MAX - 1, 0, -3, INT64_MAX, 0, -2};
  argmax_run(DTYPE_INT64, (AxisView){1, 2, 3}, places, counts);
  cr_assert_arr_eq(places, ((int32_t[]){1, 0, 1}), sizeof places);
}
