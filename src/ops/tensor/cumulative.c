#include "kernels/cumulative.h"
#include "ops/tensor/rules.h"

static bool cumulative_shape(const TensorCall *call, Shape *result, Error *error) {
  int axis;
  *result = call->shapes[0];
  return check_dtype(call, 0, DTYPES_INTEGER | DTYPES_FLOAT, error) &&
         read_axis(call, 1, result->rank, -1, &axis, error) &&
         read_flag(call, 2, &(bool){false}, error);
}

static const char *run_cumulation(const Kernel *kernel, void *out, const void *const *operands,
                                  void *scratch) {
  (void)scratch;
  cumulation_run(kernel_state(kernel), out, operands[0]);
  return NULL;
}

static void cumulative_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  int axis = 0;
  read_axis(call, 1, result->rank, -1, &axis, CHECKED);
  Cumulation cumulation = {result->dtype, axis_view(result, axis), false};
  read_flag(call, 2, &cumulation.reverse, CHECKED);
  kernel_set(kernel, run_cumulation, cumulation, 0);
}

static const Node *cumulative_gradient(const Backward *backward, size_t operand) {
  (void)operand;
  return call_op(backward->builder, backward->op, backward->cotangent, backward->operands[1],
                 build_one_integer(backward->builder, !literal_flag(backward->operands[2])));
}

const Op op_cumulative_sum = {
    .name = "cumulative_sum",
    .summary = "Gives running sums along an axis, or along the last; from the end if reversed.",
    .parameters = {VALUE("x"), OPTIONAL("axis"), OPTIONAL("reverse")},
    .shape = cumulative_shape,
    .prepare = cumulative_prepare,
    .gradient = cumulative_gradient,
};

static bool within_shape(const TensorCall *call, Shape *result, Error *error) {
  int axis;
  *result = call->shapes[0];
  if (!check_dtype(call, 0, 1U << DTYPE_FLOAT64, error) ||
      !resolve_axis(call, -1, result->rank, &axis, error))
    return false;
  Shape groups = {DTYPE_FLOAT64, 1, {result->rank == UNKNOWN ? UNKNOWN : result->dims[axis]}};
  return check_operand(call, 1, &groups, error) && read_flag(call, 2, &(bool){false}, error);
}

static const char *run_within(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  cumulation_run_within(kernel_state(kernel), out, operands[0], operands[1]);
  return NULL;
}

static void within_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Cumulation cumulation = {result->dtype, axis_view(result, result->rank - 1), false};
  read_flag(call, 2, &cumulation.reverse, CHECKED);
  kernel_set(kernel, run_within, cumulation, 0);
}

const Op op_cumulative_sum_within = {
    .name = "cumulative_sum_within",
    .summary = "Gives float64 running sums along the last axis, which start again wherever the "
               "vector `groups` changes.",
    .parameters = {VALUE("x"), VALUE("groups"), OPTIONAL("reverse")},
    .shape = within_shape,
    .prepare = within_prepare,
};

static bool below_shape(const TensorCall *call, Shape *result, Error *error) {
  *result =
      (Shape){DTYPE_FLOAT64, 1, {call->shapes[0].rank == 1 ? call->shapes[0].dims[0] : UNKNOWN}};
  Shape ranks = shape_with_dtype(result, DTYPE_INT32);
  return check_operand(call, 0, result, error) && check_operand(call, 1, &ranks, error);
}

static const char *run_below(const Kernel *kernel, void *out, const void *const *operands,
                             void *scratch) {
  return cumulation_run_below(*(const size_t *)kernel_state(kernel), out, operands[0], operands[1],
                              scratch)
             ? NULL
             : "a rank is negative, or is not less than the number of elements";
}

static void below_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)call;
  size_t count = shape_elements(result);
  kernel_set(kernel, run_below, count, count * sizeof(double));
}

const Op op_cumulative_sum_below = {
    .name = "cumulative_sum_below",
    .summary = "Gives, for each number of a float64 vector, the sum of the earlier ones whose "
               "int32 ranks are lower.",
    .parameters = {VALUE("x"), VALUE("ranks")},
    .shape = below_shape,
    .prepare = below_prepare,
};
