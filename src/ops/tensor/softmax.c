/* Softmax and its cross-entropy, over the last axis. */
#include "kernels/softmax.h"
#include "ops/tensor/rules.h"

static const char bad_label[] = "a label is negative, or not below the number of classes";

static bool softmax_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = call->shapes[0];
  if (!check_dtype(call, 0, DTYPES_FLOAT, error)) return false;
  if (result->rank == UNKNOWN || (result->rank > 0 && result->dims[result->rank - 1] != 0))
    return true;
  return fail_shape(call, error, "needs a last axis with at least one class, but found %s",
                    LABEL(call, 0));
}

/* The shape of the losses. */
static bool cross_entropy_shape(const TensorCall *call, Shape *result, Error *error) {
  if (!softmax_shape(call, result, error) || !check_dtype(call, 1, 1U << DTYPE_INT32, error))
    return false;
  if (result->rank != UNKNOWN) result->dims[--result->rank] = 0;
  Shape labels = shape_with_dtype(result, DTYPE_INT32);
  return check_operand(call, 1, &labels, error) ||
         fail_hint(error, "each row of logits has one label: the number of its class, from 0");
}

static bool cross_entropy_gradient_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape losses;
  *result = call->shapes[0];
  return cross_entropy_shape(call, &losses, error) && check_operand(call, 2, &losses, error);
}

static const char *run_softmax(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  (void)scratch;
  softmax_run(kernel_state(kernel), out, operands[0]);
  return NULL;
}

static void softmax_rows(const Kernel *kernel, void *out, const void *const *operands,
                         RowSpan span) {
  Logits logits = *(const Logits *)kernel_state(kernel);
  logits.rows = span.count;
  softmax_run(&logits, out, operands[0]);
}

static const char *run_cross_entropy(const Kernel *kernel, void *out, const void *const *operands,
                                     void *scratch) {
  (void)scratch;
  CrossEntropy buffers = {.losses = out, .logits = operands[0], .labels = operands[1]};
  return cross_entropy_run(kernel_state(kernel), &buffers) ? NULL : bad_label;
}

/* A plan may give it the logits as `out`. */
static const char *run_cross_entropy_gradient(const Kernel *kernel, void *out,
                                              const void *const *operands, void *scratch) {
  (void)scratch;
  CrossEntropy buffers = {NULL, out, operands[0], operands[2], operands[1]};
  return cross_entropy_run(kernel_state(kernel), &buffers) ? NULL : bad_label;
}

static void logits_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  const Shape *shape = &call->shapes[0];
  AxisView view = axis_view(shape, shape->rank - 1);
  Logits logits = {shape->dtype, view.outer, view.extent};
  KernelRun *run = call->op == &op_softmax                 ? run_softmax
                   : call->op == &op_softmax_cross_entropy ? run_cross_entropy
                                                           : run_cross_entropy_gradient;
  kernel_set(kernel, run, logits, 0);
  if (call->op != &op_softmax) return;
  kernel->rows = (RowSplit){logits.rows, 1, .operands = 1};
  kernel->run_rows = softmax_rows;
}

/* The cotangent of the logits, from that of their softmax. */
static const Node *through_softmax(Builder *builder, const Node *softmax, const Node *cotangent) {
  const Node *weighted = call_op(builder, &op_multiply, softmax, cotangent);
  const Node *mean = call_op(builder, &op_reduce_sum, weighted, build_one_integer(builder, -1),
                             build_one_integer(builder, true));
  return call_op(builder, &op_multiply, softmax, call_op(builder, &op_subtract, cotangent, mean));
}

static const Node *softmax_gradient(const Backward *backward, size_t operand) {
  (void)operand;
  return through_softmax(backward->builder, backward->result, backward->cotangent);
}

static const Node *cross_entropy_first_gradient(const Backward *backward, size_t operand) {
  return call_op(backward->builder, &op_softmax_cross_entropy_gradient, backward->operands[operand],
                 backward->operands[1], backward->cotangent);
}

static const Node *cross_entropy_second_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *logits = backward->operands[0], *weights = backward->operands[2];
  const Node *last = build_one_integer(builder, -1);
  if (operand == 0) {
    const Node *column = call_op(builder, &op_insert_axes, weights, last);
    const Node *weighted = call_op(builder, &op_multiply, backward->cotangent, column);
    return through_softmax(builder, call_op(builder, &op_softmax, logits), weighted);
  }
  const Node *one = build_scalar(builder, logits->type->shape.dtype, 1);
  const Node *slopes = call_op(builder, backward->op, logits, backward->operands[1],
                               call_op(builder, &op_broadcast_like, one, weights));
  return call_op(builder, &op_reduce_sum,
                 call_op(builder, &op_multiply, slopes, backward->cotangent), last);
}

const Op op_softmax = {
    .name = "softmax",
    .summary = "Turns logits into probabilities that add up to 1 along the last axis.",
    .parameters = {VALUE("logits")},
    .shape = softmax_shape,
    .prepare = logits_prepare,
    .gradient = softmax_gradient,
};

const Op op_softmax_cross_entropy = {
    .name = "softmax_cross_entropy",
    .summary = "Gives one loss for each row of logits: minus the log of its label's probability.",
    .parameters = {VALUE("logits"), VALUE("labels")},
    .shape = cross_entropy_shape,
    .prepare = logits_prepare,
    .gradient = cross_entropy_first_gradient,
};

const Op op_softmax_cross_entropy_gradient = {
    .name = "softmax_cross_entropy_gradient",
    .summary = "Gives the cotangent of softmax_cross_entropy's logits.",
    .internal = true,
    .parameters = {VALUE("logits"), VALUE("labels"), VALUE("cotangent")},
    .shape = cross_entropy_gradient_shape,
    .prepare = logits_prepare,
    .gradient = cross_entropy_second_gradient,
};
