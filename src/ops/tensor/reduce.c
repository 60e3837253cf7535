/* Reductions, and broadcasting as their adjoint. */
#include "ops/tensor/rules.h"

static Shape without_axes(const Shape *shape, unsigned axes, bool keep) {
  Shape result = {.dtype = shape->dtype};
  for (int axis = 0; axis < shape->rank; axis++) {
    bool reduced = (axes >> axis & 1) != 0;
    if (!reduced || keep) result.dims[result.rank++] = reduced ? 1 : shape->dims[axis];
  }
  return result;
}

typedef struct {
  Reduction reduction;
  ReduceKernel *kernel;
} Reducing;

static const char *run_one_pass(const Kernel *kernel, void *out, const void *const *operands,
                                void *scratch) {
  (void)scratch;
  const Reducing *reducing = kernel_state(kernel);
  reducing->kernel(reducing->reduction.function, reducing->reduction.passes[0], out, operands[0]);
  return NULL;
}

static const char *run_reduction(const Kernel *kernel, void *out, const void *const *operands,
                                 void *scratch) {
  reduction_run(kernel_state(kernel), out, operands[0], scratch);
  return NULL;
}

static void reduce_rows(const Kernel *kernel, void *out, const void *const *operands,
                        RowSpan span) {
  reduction_run_rows(kernel_state(kernel), out, operands[0], span.count);
}

static void prepare_reduction(const TensorCall *call, const Shape *result, ReduceFunction function,
                              unsigned axes, Kernel *kernel) {
  if (shape_elements(result) == shape_elements(&call->shapes[0])) {
    prepare_same_bytes(call, result, kernel);
    return;
  }
  Reduction reduction = {0};
  reduction_prepare(&reduction, function, &call->shapes[0], axes);
  Reducing reducing = {reduction, reduction_kernel(&reduction)};
  kernel_set(kernel, reducing.kernel != NULL ? run_one_pass : run_reduction, reducing,
             reduction.scratch_bytes);
  kernel->rows = reduction_rows(&reduction);
  kernel->run_rows = reduce_rows;
}

/* ---- reduce_sum, reduce_min and reduce_max ---- */

static bool reduce_shape(const TensorCall *call, Shape *result, Error *error) {
  const Shape *x = &call->shapes[0];
  unsigned axes;
  bool keep = false;
  if (!check_dtype(call, 0, call->op->dtypes, error) ||
      !read_axes(call, 1, x->rank, &axes, error) || !read_flag(call, 2, &keep, error))
    return false;
  *result = without_axes(x, axes, keep);
  if (x->rank == UNKNOWN && (keep || integer_count(call, 1) > 0)) result->rank = UNKNOWN;
  return true;
}

static void reduce_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  ReduceFunction function = call->op == &op_reduce_sum   ? REDUCE_SUM
                            : call->op == &op_reduce_min ? REDUCE_MIN
                                                         : REDUCE_MAX;
  unsigned axes = 0;
  read_axes(call, 1, call->shapes[0].rank, &axes, CHECKED);
  prepare_reduction(call, result, function, axes, kernel);
}

/* Something of the result's shape, lined up with the operand for broadcasting. */
static const Node *with_axes(const Backward *backward, const Node *reduced) {
  const Node *axes = backward->operands[1];
  if (literal_count(axes) == 0 || literal_flag(backward->operands[2])) return reduced;
  return call_op(backward->builder, &op_insert_axes, reduced, axes);
}

static const Node *sum_gradient(const Backward *backward, size_t operand) {
  if (node_is_scalar(backward->cotangent)) return backward->cotangent;
  return call_op(backward->builder, &op_broadcast_like, with_axes(backward, backward->cotangent),
                 backward->operands[operand]);
}

static const Node *extreme_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *x = backward->operands[operand];
  const Node *chosen = call_op(builder, &op_equal, x, with_axes(backward, backward->result));
  chosen = build_cast(builder, chosen, x->type->shape.dtype);
  const Node *ties =
      call_op(builder, &op_reduce_sum, chosen, backward->operands[1], backward->operands[2]);
  const Node *share = call_op(builder, &op_divide, backward->cotangent, ties);
  return call_op(builder, &op_multiply, chosen, with_axes(backward, share));
}

#define REDUCTION(row, set, rule, text)                                                            \
  const Op op_##row = {.name = #row,                                                               \
                       .summary = (text),                                                          \
                       .parameters = {VALUE("x"), OPTIONAL("axes"), OPTIONAL("keep_axes")},        \
                       .shape = reduce_shape,                                                      \
                       .prepare = reduce_prepare,                                                  \
                       .dtypes = (set),                                                            \
                       .gradient = (rule)}

REDUCTION(reduce_sum, DTYPES_NUMBER, sum_gradient, "Adds along those axes, or along all.");
REDUCTION(reduce_min, DTYPES_INTEGER | DTYPES_FLOAT, extreme_gradient,
          "Gives the smallest along those axes, or along all; ties share the gradient.");
REDUCTION(reduce_max, DTYPES_INTEGER | DTYPES_FLOAT, extreme_gradient,
          "Gives the largest along those axes, or along all; ties share the gradient.");

/* ---- argmax ---- */

static bool argmax_shape(const TensorCall *call, Shape *result, Error *error) {
  const Shape *x = &call->shapes[0];
  int axis;
  if (!check_dtype(call, 0, DTYPES_INTEGER | DTYPES_FLOAT, error) ||
      !read_axis(call, 1, x->rank, -1, &axis, error))
    return false;
  if (x->rank != UNKNOWN && (x->dims[axis] == 0 || x->dims[axis] > INT32_MAX))
    return fail_shape(call, error, "needs from 1 to 2^31 - 1 elements along axis %d, but found %s",
                      axis, LABEL(call, 0));
  *result = x->rank == UNKNOWN ? *x : without_axes(x, 1U << axis, false);
  result->dtype = DTYPE_INT32;
  return true;
}

typedef struct {
  DType dtype;
  AxisView view;
} Argmax;

static const char *run_argmax(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  const Argmax *argmax = kernel_state(kernel);
  argmax_run(argmax->dtype, argmax->view, out, operands[0]);
  return NULL;
}

static void argmax_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  const Shape *x = &call->shapes[0];
  int axis = 0;
  read_axis(call, 1, x->rank, -1, &axis, CHECKED);
  Argmax argmax = {x->dtype, axis_view(x, axis)};
  kernel_set(kernel, run_argmax, argmax, 0);
}

const Op op_argmax = {
    .name = "argmax",
    .summary = "Gives the int32 position of the first largest element along an axis, or the last.",
    .parameters = {VALUE("x"), OPTIONAL("axis")},
    .shape = argmax_shape,
    .prepare = argmax_prepare,
};

/* ---- broadcast_like and sum_like ---- */

static bool check_stretches(const TensorCall *call, size_t from, size_t to, Error *error) {
  const Shape *small = &call->shapes[from], *large = &call->shapes[to];
  if (small->rank == UNKNOWN || large->rank == UNKNOWN) return true;
  bool fits = small->rank <= large->rank;
  for (int axis = 0; fits && axis < small->rank; axis++)
    fits = small->dims[axis] == 1 ||
           sizes_agree(small->dims[axis], large->dims[large->rank - small->rank + axis]);
  if (fits) return true;
  rule_error(call, "shape", error, "needs %s to broadcast to %s, and it does not",
             LABEL(call, from), LABEL(call, to));
  return fail_hint(error, "sizes are paired from the last axis, and only a size of 1 stretches");
}

static bool broadcast_like_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = shape_with_dtype(&call->shapes[1], call->shapes[0].dtype);
  return check_stretches(call, 0, 1, error);
}

static void stretch_some_rows(const Kernel *kernel, void *out, const void *const *operands,
                              RowSpan span) {
  stretch_run_rows(kernel_state(kernel), out, operands[0], span);
}

static void broadcast_like_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  if (shape_elements(result) == shape_elements(&call->shapes[0])) {
    prepare_same_bytes(call, result, kernel);
    return;
  }
  prepare_loop(call, result, element_loop(ELEMENT_COPY, result->dtype), 1, kernel);
  kernel->rows = stretch_rows(kernel_state(kernel));
  kernel->run_rows = stretch_some_rows;
}

static const Node *broadcast_like_gradient(const Backward *backward, size_t operand) {
  return call_op(backward->builder, &op_sum_like, backward->cotangent, backward->operands[operand]);
}

const Op op_broadcast_like = {
    .name = "broadcast_like",
    .summary = "Repeats x until it has the sizes of `like`.",
    .parameters = {VALUE("x"), LIKE},
    .build = build_each_like,
    .shape = broadcast_like_shape,
    .prepare = broadcast_like_prepare,
    .gradient = broadcast_like_gradient,
};

static bool sum_like_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = shape_with_dtype(&call->shapes[1], call->shapes[0].dtype);
  return check_dtype(call, 0, DTYPES_NUMBER, error) && check_stretches(call, 1, 0, error);
}

static void sum_like_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  int added = call->shapes[0].rank - result->rank;
  unsigned axes = (1U << added) - 1;
  for (int axis = 0; axis < result->rank; axis++)
    if (result->dims[axis] == 1) axes |= 1U << (added + axis);
  prepare_reduction(call, result, REDUCE_SUM, axes, kernel);
}

static const Node *sum_like_gradient(const Backward *backward, size_t operand) {
  return call_op(backward->builder, &op_broadcast_like, backward->cotangent,
                 backward->operands[operand]);
}

const Op op_sum_like = {
    .name = "sum_like",
    .summary = "Adds along the axes that broadcasting would stretch, down to the sizes of `like`.",
    .parameters = {VALUE("x"), LIKE},
    .build = build_each_like,
    .shape = sum_like_shape,
    .prepare = sum_like_prepare,
    .gradient = sum_like_gradient,
};
