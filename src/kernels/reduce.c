#include "kernels/reduce.h"

#include <math.h>

#include "base/memory.h"
#include "kernels/scalar.h"
#include "kernels/variant.h"

#define IS_SIGNED(dtype) dtype_in(DTYPE_##dtype, DTYPES_SIGNED)
#define HIGHEST(dtype) (UINT64_MAX >> (64 - 8 * sizeof(Value##dtype) + IS_SIGNED(dtype)))

#define DEFINE_REDUCE(dtype, ...)                                                                  \
  static void reduce_##dtype(ReduceFunction function, AxisView view, void *out,                    \
                             const void *input) {                                                  \
    uint64_t start = function == REDUCE_MIN ? HIGHEST(dtype) : ~HIGHEST(dtype);                    \
    for (size_t outer = 0; outer < view.outer; outer++) {                                          \
      Value##dtype *totals = (Value##dtype *)out + outer * view.inner;                             \
      for (size_t i = 0; i < view.inner; i++)                                                      \
        totals[i] = (Value##dtype)(function == REDUCE_SUM ? 0 : start);                            \
      for (size_t row = outer * view.extent; row < (outer + 1) * view.extent; row++)               \
        for (size_t i = 0; i < view.inner; i++) {                                                  \
          Value##dtype value = read_##dtype(input, row * view.inner + i);                          \
          if (function == REDUCE_SUM)                                                              \
            totals[i] = (Value##dtype)((uint64_t)totals[i] + (uint64_t)value);                     \
          else if ((value < totals[i]) == (function == REDUCE_MIN))                                \
            totals[i] = value;                                                                     \
        }                                                                                          \
    }                                                                                              \
  }
EACH_INTEGER(DEFINE_REDUCE, )

#define LIST_KERNEL(dtype, name) [DTYPE_##dtype] = name##_##dtype,
static ReduceKernel *const integer_kernels[DTYPE_LIMIT] = {EACH_INTEGER(LIST_KERNEL, reduce)};

/* Halves are summed as float32, and complex numbers as pairs of floats. */
static DType working_dtype(DType dtype) {
  if (dtype_in(dtype, DTYPES_HALF) || dtype == DTYPE_COMPLEX64) return DTYPE_FLOAT32;
  return dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64 : dtype;
}

/* Each pass removes one run of reduced axes. With none to remove, one pass copies. */
static void plan_passes(Reduction *reduction, const Shape *input, unsigned reduced_axes) {
  size_t parts = dtype_in(input->dtype, DTYPES_COMPLEX) ? 2 : 1, kept = 1;
  AxisView *pass = NULL;
  for (int axis = 0; axis < input->rank; axis++) {
    size_t count = (size_t)input->dims[axis];
    if (count == 1) continue;
    if (reduced_axes >> axis & 1) {
      if (pass == NULL) {
        pass = &reduction->passes[reduction->pass_count++];
        *pass = (AxisView){.outer = kept, .extent = 1};
      }
      pass->extent *= count;
      pass->inner = parts * (size_t)shape_product(input, axis + 1, input->rank);
    } else {
      kept *= count;
      pass = NULL;
    }
  }
  if (reduction->pass_count == 0 || shape_elements(input) == 0) {
    reduction->passes[0] = (AxisView){1, shape_elements(input) > 0, kept * parts};
    reduction->pass_count = 1;
  }
}

static size_t buffer_bytes(const Reduction *reduction, size_t count) {
  return memory_round_up(count * dtype_size(working_dtype(reduction->dtype)));
}

void reduction_prepare(Reduction *reduction, ReduceFunction function, const Shape *input,
                       unsigned reduced_axes) {
  *reduction = (Reduction){.function = function, .dtype = input->dtype};
  plan_passes(reduction, input, reduced_axes);
  bool widens = dtype_in(input->dtype, DTYPES_HALF);
  if (widens) reduction->scratch_bytes = buffer_bytes(reduction, shape_elements(input));
  for (int i = 0; i < reduction->pass_count - !widens; i++)
    reduction->scratch_bytes +=
        buffer_bytes(reduction, reduction->passes[i].outer * reduction->passes[i].inner);
}

static void run_passes(const Reduction *reduction, void *out, const void *input, char *scratch) {
  DType dtype = working_dtype(reduction->dtype);
  ReduceKernel *kernel =
      dtype_in(dtype, DTYPES_FLOAT) ? variant_for(dtype)->reduce : integer_kernels[dtype];
  const AxisView *pass = reduction->passes;
  for (; pass < reduction->passes + reduction->pass_count - 1; pass++) {
    kernel(reduction->function, *pass, scratch, input);
    input = scratch;
    scratch += buffer_bytes(reduction, pass->outer * pass->inner);
  }
  kernel(reduction->function, *pass, out, input);
}

void reduction_run(const Reduction *reduction, void *out, const void *input, void *scratch) {
  AxisView first = reduction->passes[0], last = reduction->passes[reduction->pass_count - 1];
  size_t out_count = last.outer * last.inner;
  if (out_count == 0) return;
  if (!dtype_in(reduction->dtype, DTYPES_HALF)) {
    run_passes(reduction, out, input, scratch);
    return;
  }
  size_t count = first.outer * first.extent * first.inner;
  char *totals = scratch, *widened = totals + buffer_bytes(reduction, out_count);
  cast_loop(reduction->dtype, DTYPE_FLOAT32)(count, widened, &input, 0);
  run_passes(reduction, totals, widened, widened + buffer_bytes(reduction, count));
  cast_loop(DTYPE_FLOAT32, reduction->dtype)(out_count, out, (const void *[]){totals}, 0);
}

ReduceKernel *reduction_kernel(const Reduction *reduction) {
  bool is_plain = reduction->pass_count == 1 && dtype_in(reduction->dtype, DTYPES_FLOAT);
  return is_plain ? variant_for(reduction->dtype)->reduce : NULL;
}

/* Otherwise a row is all that one group of totals is made from. */
static bool adds_rows(const Reduction *reduction) {
  AxisView view = reduction->passes[0];
  return view.outer == 1 ||
         view.extent * view.inner > (view.inner > 1 ? SHORTEST_GROUP : LONGEST_ROW);
}

RowSplit reduction_rows(const Reduction *reduction) {
  AxisView view = reduction->passes[0];
  if (reduction->pass_count > 1 || !dtype_in(reduction->dtype, DTYPES_FLOAT) || view.extent == 0 ||
      view.inner > LONGEST_ROW)
    return (RowSplit){0};
  if (!adds_rows(reduction)) return (RowSplit){view.outer, 1, .operands = 1};
  if (reduction->function != REDUCE_SUM) return (RowSplit){0};
  return (RowSplit){view.outer * view.extent, view.outer, .operands = 1, .adds = true};
}

void reduction_run_rows(const Reduction *reduction, void *out, const void *input, size_t count) {
  const Variant *variant = variant_for(reduction->dtype);
  AxisView view = reduction->passes[0];
  if (adds_rows(reduction))
    variant->add_rows(count, view.inner, out, input);
  else
    variant->reduce(reduction->function, (AxisView){count, view.extent, view.inner}, out, input);
}

void sum_squares(size_t rows, size_t width, double *out, const float *input) {
  variant_for(DTYPE_FLOAT32)->sum_squares(rows, width, out, input);
}

#define DEFINE_ARGMAX(dtype, ...)                                                                  \
  static int32_t argmax_##dtype(AxisView view, const void *input, size_t start) {                  \
    Value##dtype best = read_##dtype(input, start);                                                \
    size_t place = 0;                                                                              \
    for (size_t i = 0; i < view.extent; i++) {                                                     \
      Value##dtype value = read_##dtype(input, start + i * view.inner);                            \
      if (isnan((double)value)) return (int32_t)i;                                                 \
      place = value > best ? i : place;                                                            \
      best = value > best ? value : best;                                                          \
    }                                                                                              \
    return (int32_t)place;                                                                         \
  }
EACH_INTEGER(DEFINE_ARGMAX, )
EACH_FLOAT(DEFINE_ARGMAX, )

void argmax_run(DType dtype, AxisView view, int32_t *out, const void *input) {
  static int32_t (*const kernels[DTYPE_LIMIT])(AxisView, const void *, size_t) = {
      EACH_INTEGER(LIST_KERNEL, argmax) EACH_FLOAT(LIST_KERNEL, argmax)};
  for (size_t outer = 0; outer < view.outer; outer++)
    for (size_t i = 0; i < view.inner; i++)
      *out++ = kernels[dtype](view, input, outer * view.extent * view.inner + i);
}
