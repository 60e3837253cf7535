/* Operations that give the same elements other sizes or another order. */
#include "kernels/movement.h"
#include "ops/tensor/rules.h"

/* ---- insert_axes ---- */

static bool insert_axes_shape(const TensorCall *call, Shape *result, Error *error) {
  const Shape *x = &call->shapes[0];
  size_t count = integer_count(call, 1);
  *result = *x;
  if (count == 0) return true;
  if (count > MAX_RANK || x->rank + (int)count > MAX_RANK)
    return fail_shape(call, error, "cannot add %zu axes to %s: a tensor has at most %d", count,
                      LABEL(call, 0), MAX_RANK);
  if (x->rank != UNKNOWN) result->rank += (int)count;
  unsigned axes;
  if (!read_axes(call, 1, result->rank, &axes, error)) return false;
  for (int axis = 0, from = 0; axis < result->rank; axis++)
    result->dims[axis] = (axes >> axis & 1) != 0 ? 1 : x->dims[from++];
  return true;
}

const Op op_insert_axes = {
    .name = "insert_axes",
    .summary = "Adds axes of size 1, at those positions of the result.",
    .parameters = {VALUE("x"), INTEGERS("axes")},
    .shape = insert_axes_shape,
    .prepare = prepare_same_bytes,
    .gradient = gradient_reshape,
};

/* ---- reshape and reshape_like ---- */

static int64_t element_count(const Shape *shape) {
  return shape->rank == UNKNOWN ? UNKNOWN : shape_product(shape, 0, shape->rank);
}

static bool check_count(const TensorCall *call, const Shape *result, Error *error) {
  int64_t found = element_count(&call->shapes[0]), wanted = element_count(result);
  if (sizes_agree(found, wanted)) return true;
  rule_error(call, "shape", error,
             "cannot turn %s, with %" PRId64 " elements, into %s, with %" PRId64, LABEL(call, 0),
             found, shape_label(result).text, wanted);
  return call->op == &op_reshape && fail_hint(error, "a size of -1 takes whatever is left");
}

static bool reshape_shape(const TensorCall *call, Shape *result, Error *error) {
  if (!read_sizes(call, 1, -1, result, error)) return false;
  result->dtype = call->shapes[0].dtype;
  if (!shape_check(result, error)) return false;
  int free_axis = -1;
  int64_t rest = 1, count = element_count(&call->shapes[0]);
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->dims[axis] != -1)
      rest *= result->dims[axis];
    else if (free_axis < 0)
      free_axis = axis;
    else
      return fail_shape(call, error, "allows only one size of -1");
  }
  if (free_axis < 0) return check_count(call, result, error);
  if (rest == 0) return fail_shape(call, error, "cannot work out a size of -1 beside a size of 0");
  if (count != UNKNOWN && count % rest != 0)
    return fail_shape(call, error,
                      "cannot turn %s into %s: %" PRId64 " is not a multiple of %" PRId64,
                      LABEL(call, 0), shape_label(result).text, count, rest);
  result->dims[free_axis] = count == UNKNOWN ? UNKNOWN : count / rest;
  return true;
}

const Op op_reshape = {
    .name = "reshape",
    .summary = "Gives the same elements other sizes, of which one may be -1 for whatever is left.",
    .parameters = {VALUE("x"), INTEGERS("shape")},
    .shape = reshape_shape,
    .prepare = prepare_same_bytes,
    .gradient = gradient_reshape,
};

static bool reshape_like_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = shape_with_dtype(&call->shapes[1], call->shapes[0].dtype);
  return check_count(call, result, error);
}

const Op op_reshape_like = {
    .name = "reshape_like",
    .summary = "Gives the same elements the sizes of `like`.",
    .parameters = {VALUE("x"), LIKE},
    .build = build_each_like,
    .shape = reshape_like_shape,
    .prepare = prepare_same_bytes,
    .gradient = gradient_reshape,
};

/* ---- transpose ---- */

typedef struct {
  Shape input;
  int order[MAX_RANK];
} Transposition;

static bool read_transposition(const TensorCall *call, Transposition *transposition, Error *error) {
  size_t count = integer_count(call, 1);
  int rank = call->shapes[0].rank;
  if (count > MAX_RANK || (count > 0 && !sizes_agree(rank, (int)count)))
    return fail_shape(call, error, "needs each axis of %s once in `order`, but found %zu numbers",
                      LABEL(call, 0), count);
  if (count > 0) rank = (int)count;
  unsigned axes;
  if (!read_axes(call, 1, rank, &axes, error)) return false;
  transposition->input = shape_ranked(&call->shapes[0], rank);
  for (int axis = 0; axis < rank; axis++)
    transposition->order[axis] =
        count == 0 ? rank - 1 - axis : (int)(call->integers[1][axis] + rank) % rank;
  return true;
}

static bool transpose_shape(const TensorCall *call, Shape *result, Error *error) {
  Transposition transposition = {0};
  if (!read_transposition(call, &transposition, error)) return false;
  *result = transposition.input;
  for (int axis = 0; axis < result->rank; axis++)
    result->dims[axis] = transposition.input.dims[transposition.order[axis]];
  return true;
}

static const char *run_transpose(const Kernel *kernel, void *out, const void *const *operands,
                                 void *scratch) {
  (void)scratch;
  const Transposition *transposition = kernel_state(kernel);
  transpose_run(&transposition->input, transposition->order, out, operands[0]);
  return NULL;
}

static void transpose_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Transposition transposition = {0};
  read_transposition(call, &transposition, CHECKED);
  bool moves = false;
  for (int axis = 0, previous = -1; axis < result->rank; axis++) {
    if (result->dims[axis] == 1) continue;
    moves |= transposition.order[axis] < previous;
    previous = transposition.order[axis];
  }
  if (moves)
    kernel_set(kernel, run_transpose, transposition, 0);
  else
    prepare_same_bytes(call, result, kernel);
}

static const Node *transpose_gradient(const Backward *backward, size_t operand) {
  (void)operand;
  const Node *order = backward->operands[1];
  int64_t rank = (int64_t)literal_count(order), inverse[MAX_RANK] = {0};
  for (int64_t axis = 0; axis < rank; axis++)
    inverse[(literal_integer(order, (size_t)axis) + rank) % rank] = axis;
  return call_op(backward->builder, &op_transpose, backward->cotangent,
                 build_integers(backward->builder, inverse, (size_t)rank));
}

const Op op_transpose = {
    .name = "transpose",
    .summary = "Puts the axes in that order, or reverses them.",
    .parameters = {VALUE("x"), OPTIONAL("order")},
    .shape = transpose_shape,
    .prepare = transpose_prepare,
    .gradient = transpose_gradient,
};
