/* Cholesky factors and triangular systems. */
#include "kernels/triangular.h"
#include "ops/tensor/rules.h"

static bool square_shape(const TensorCall *call, Shape *result, Error *error) {
  if (!check_dtype(call, 0, DTYPES_FLOAT, error)) return false;
  *result = shape_ranked(&call->shapes[0], 2);
  if (result->rank != 2 || !sizes_agree(result->dims[0], result->dims[1]))
    return fail_shape(call, error, "needs a square matrix, but found %s", LABEL(call, 0));
  result->dims[0] = result->dims[1] = size_known(result->dims[0], result->dims[1]);
  return true;
}

static const Node *build_solve(Builder *builder, const Node *lower, const Node *right,
                               bool transposed) {
  return call_op(builder, &op_solve_triangular, lower, right,
                 build_one_integer(builder, transposed));
}

/* The lower triangle of a matrix, with its diagonal times a factor. */
static const Node *build_lower(Builder *builder, const Node *matrix, double diagonal) {
  DType dtype = matrix->type->shape.dtype;
  const Node *ones = call_op(builder, &op_broadcast_like, build_scalar(builder, dtype, 1), matrix);
  const Node *row = call_op(builder, &op_cumulative_sum, ones, build_one_integer(builder, 0));
  const Node *column = call_op(builder, &op_cumulative_sum, ones, build_one_integer(builder, 1));
  const Node *scaled =
      call_op(builder, &op_multiply, matrix, build_scalar(builder, dtype, diagonal));
  const Node *rest = call_op(builder, &op_select, call_op(builder, &op_equal, column, row), scaled,
                             build_scalar(builder, dtype, 0));
  return call_op(builder, &op_select, call_op(builder, &op_less, column, row), matrix, rest);
}

/* ---- cholesky ---- */

static const char *run_cholesky(const Kernel *kernel, void *out, const void *const *operands,
                                void *scratch) {
  (void)scratch;
  cholesky_run(kernel_state(kernel), out, operands[0]);
  return NULL;
}

static void cholesky_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)call;
  Triangle triangle = {.dtype = result->dtype, .size = (size_t)result->dims[0]};
  kernel_set(kernel, run_cholesky, triangle, 0);
}

/* With P the lower triangle of L' times the cotangent, halved on the diagonal, the cotangent of a
 * symmetric operand is inverse(L') P inverse(L). It is folded onto the triangle that was read. */
static const Node *cholesky_gradient(const Backward *backward, size_t operand) {
  (void)operand;
  Builder *builder = backward->builder;
  const Node *factor = backward->result;
  const Node *product =
      call_op(builder, &op_matmul, factor, backward->cotangent, build_one_integer(builder, true));
  const Node *half = build_solve(builder, factor, build_lower(builder, product, 0.5), true);
  const Node *whole = build_solve(builder, factor, call_op(builder, &op_transpose, half), true);
  const Node *both = call_op(builder, &op_add, whole, call_op(builder, &op_transpose, whole));
  return build_lower(builder, both, 0.5);
}

const Op op_cholesky = {
    .name = "cholesky",
    .summary = "Gives the lower factor of a positive definite matrix, from its lower triangle. The "
               "first column with no positive pivot, and all later ones, are NaN.",
    .parameters = {VALUE("x")},
    .shape = square_shape,
    .prepare = cholesky_prepare,
    .gradient = cholesky_gradient,
};

/* ---- solve_triangular ---- */

static bool solve_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape square;
  if (!check_same_dtype(call, 0, 1, error) || !square_shape(call, &square, error) ||
      !read_flag(call, 2, &(bool){false}, error))
    return false;
  *result = call->shapes[1];
  if (result->rank == UNKNOWN) return true;
  if (result->rank < 1 || result->rank > 2 || !sizes_agree(result->dims[0], square.dims[0]))
    return fail_shape(call, error,
                      "needs a vector or a matrix with a row for each of %s, but found %s",
                      LABEL(call, 0), LABEL(call, 1));
  if (result->dims[result->rank - 1] > INT32_MAX)
    return fail_shape(call, error, "needs sizes below 2^31, but found %s", LABEL(call, 1));
  result->dims[0] = size_known(result->dims[0], square.dims[0]);
  return true;
}

static const char *run_solve(const Kernel *kernel, void *out, const void *const *operands,
                             void *scratch) {
  (void)scratch;
  triangle_solve(kernel_state(kernel), out, operands[0], operands[1]);
  return NULL;
}

static void solve_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  AxisView view = axis_view(result, 0);
  Triangle triangle = {result->dtype, view.extent, view.inner, false};
  read_flag(call, 2, &triangle.transposed, CHECKED);
  kernel_set(kernel, run_solve, triangle, 0);
}

/* A vector as a matrix of one row, and a matrix as a batch of those: one for each column. */
static const Node *build_columns(Builder *builder, const Node *right) {
  const Node *turned = call_op(builder, &op_transpose, right);
  return call_op(builder, &op_insert_axes, turned, build_one_integer(builder, -2));
}

static const Node *solve_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *lower = backward->operands[0];
  bool transposed = literal_flag(backward->operands[2]);
  const Node *back = build_solve(builder, lower, backward->cotangent, !transposed);
  if (operand == 1) return back;
  const Node *left = transposed ? backward->result : back;
  const Node *right = transposed ? back : backward->result;
  const Node *outer = call_op(builder, &op_matmul, build_columns(builder, left),
                              build_columns(builder, right), build_one_integer(builder, true));
  return call_op(builder, &op_negate,
                 build_lower(builder, call_op(builder, &op_sum_like, outer, lower), 1));
}

const Op op_solve_triangular = {
    .name = "solve_triangular",
    .summary = "Gives the vector or matrix x for which lower times x is right, or for which its "
               "transpose does that. It reads only the lower triangle.",
    .parameters = {VALUE("lower"), VALUE("right"), OPTIONAL("transposed")},
    .shape = solve_shape,
    .prepare = solve_prepare,
    .gradient = solve_gradient,
};
