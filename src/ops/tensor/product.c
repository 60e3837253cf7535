/* Matrix products. */
#include "ops/tensor/rules.h"

/* The size of one of a matrix's two axes, after any transposition: 0 for rows, 1 for columns. */
static int64_t matrix_size(const Shape *shape, bool transposed, int axis) {
  return shape->dims[shape->rank - 2 + (transposed ? 1 - axis : axis)];
}

static bool check_ranks(const TensorCall *call, const Shape *x, const Shape *y, Error *error) {
  bool agree = x->rank >= 2 && x->rank == y->rank;
  for (int axis = 0; agree && axis < x->rank - 2; axis++)
    agree = sizes_agree(x->dims[axis], y->dims[axis]);
  if (agree) return true;
  rule_error(call, "shape", error,
             "needs matrices, or batches of them with equal leading sizes, but found %s and %s",
             LABEL(call, 0), LABEL(call, 1));
  if (x->rank == 0 || y->rank == 0) return fail_hint(error, "multiply by a scalar with *");
  return fail_hint(error, "a batch may also meet one matrix on its right, if its sizes are known");
}

static bool matmul_shape(const TensorCall *call, Shape *result, Error *error) {
  bool transpose_x = false, transpose_y = false;
  if (!check_same_dtype(call, 0, 1, error) || !check_dtype(call, 0, DTYPES_FLOAT, error) ||
      !read_flag(call, 2, &transpose_x, error) || !read_flag(call, 3, &transpose_y, error))
    return false;
  int rank = (int)size_known(call->shapes[0].rank, call->shapes[1].rank);
  Shape x = shape_ranked(&call->shapes[0], rank), y = shape_ranked(&call->shapes[1], rank);
  *result = x;
  if (rank == UNKNOWN) return true;
  if (!check_ranks(call, &x, &y, error)) return false;
  int64_t rows = matrix_size(&x, transpose_x, 0), columns = matrix_size(&y, transpose_y, 1);
  int64_t x_depth = matrix_size(&x, transpose_x, 1), y_depth = matrix_size(&y, transpose_y, 0);
  if (!sizes_agree(x_depth, y_depth)) {
    rule_error(call, "shape", error,
               "needs equal inner sizes, but %s%s has %" PRId64 " columns and %s%s has %" PRId64
               " rows",
               transpose_x ? "transposed " : "", LABEL(call, 0), x_depth,
               transpose_y ? "transposed " : "", LABEL(call, 1), y_depth);
    return x_depth == columns &&
           fail_hint(error, "they would fit with transpose_y = %s", transpose_y ? "false" : "true");
  }
  if (rows > INT32_MAX || columns > INT32_MAX || x_depth > INT32_MAX)
    return fail_shape(call, error, "needs sizes below 2^31, but found %s and %s", LABEL(call, 0),
                      LABEL(call, 1));
  for (int axis = 0; axis < rank - 2; axis++)
    result->dims[axis] = size_known(x.dims[axis], y.dims[axis]);
  result->dims[rank - 2] = rows;
  result->dims[rank - 1] = columns;
  return true;
}

void matmul_product(const TensorCall *call, Product *product) {
  const Shape *x = &call->shapes[0], *y = &call->shapes[1];
  *product = (Product){.dtype = x->dtype};
  read_flag(call, 2, &product->transpose_left, CHECKED);
  read_flag(call, 3, &product->transpose_right, CHECKED);
  product->rows = (size_t)matrix_size(x, product->transpose_left, 0);
  product->depth = (size_t)matrix_size(x, product->transpose_left, 1);
  product->columns = (size_t)matrix_size(y, product->transpose_right, 1);
  size_t count = (size_t)shape_product(x, 0, x->rank - 2);
  if (count == 0) product->rows = 0;
  if (count > 1) product->batch = count;
}

static const char *run_matmul(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  product_run(kernel_state(kernel),
              &(Factors){out, operands[0], operands[1], NULL, .scales = {1, 1}}, scratch);
  return NULL;
}

static void matmul_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  Product product;
  matmul_product(call, &product);
  kernel_set(kernel, run_matmul, product, product_scratch_bytes(&product));
}

static const Node *build_product(Builder *builder, const Node *x, const Node *y, bool transpose_x,
                                 bool transpose_y) {
  return call_op(builder, &op_matmul, x, y, build_one_integer(builder, transpose_x),
                 build_one_integer(builder, transpose_y));
}

static const Node *matmul_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *x = backward->operands[0], *y = backward->operands[1];
  const Node *cotangent = backward->cotangent;
  bool transpose_x = literal_flag(backward->operands[2]);
  bool transpose_y = literal_flag(backward->operands[3]);
  if (operand == 0)
    return transpose_x ? build_product(builder, y, cotangent, transpose_y, true)
                       : build_product(builder, cotangent, y, false, !transpose_y);
  return transpose_y ? build_product(builder, cotangent, x, true, transpose_x)
                     : build_product(builder, x, cotangent, !transpose_x, false);
}

/* [..., k] by [k, n], as one product of matrices. */
static const Node *build_flattened(Builder *builder, const Node *x, const Node *y,
                                   bool transpose_y) {
  const Shape *shape = &x->type->shape;
  int64_t columns = matrix_size(&y->type->shape, transpose_y, 1);
  int64_t depth =
      size_known(shape->dims[shape->rank - 1], matrix_size(&y->type->shape, transpose_y, 0));
  if (columns == UNKNOWN || depth == UNKNOWN)
    return build_product(builder, x, y, false, transpose_y);
  const Node *rows =
      call_op(builder, &op_reshape, x, build_integers(builder, (int64_t[]){-1, depth}, 2));
  const Node *product = build_product(builder, rows, y, false, transpose_y);
  /* Only the shape of `like` is read, so a plan never computes it. */
  const Node *leading = call_op(builder, &op_reduce_sum, x, build_one_integer(builder, -1),
                                build_one_integer(builder, true));
  const Node *last = call_op(builder, &op_zeros, build_one_integer(builder, columns),
                             build_one_integer(builder, shape->dtype));
  return call_op(builder, &op_reshape_like, product, call_op(builder, &op_add, leading, last));
}

static int rank_of(const Node *node) {
  return node != NULL && node->type->kind == TYPE_TENSOR ? node->type->shape.rank : UNKNOWN;
}

/* A matrix that was just transposed is read in place, which spares its gradient a transpose. */
static void absorb_transpose(Builder *builder, const Node **matrix, const Node **flag) {
  const Node *call =
      rank_of(*matrix) == 2 ? find_recent_call(builder, *matrix, &op_transpose) : NULL;
  if (call == NULL || literal_count(*flag) > 1) return;
  const Node *order = call_operand(call, 1);
  if (literal_count(order) > 0 && literal_integer(order, 0) % 2 == 0) return;
  *matrix = call_operand(call, 0);
  *flag = build_one_integer(builder, !literal_flag(*flag));
}

static const Node *matmul_build(Builder *builder, const Op *op, const Argument *arguments) {
  if (builder_failed(builder)) return NULL;
  const Node *x = arguments[0].node, *y = arguments[1].node;
  const Node *transpose_x = arguments[2].node, *transpose_y = arguments[3].node;
  const Node *last = build_one_integer(builder, -1), *first = build_one_integer(builder, 0);
  absorb_transpose(builder, &x, &transpose_x);
  absorb_transpose(builder, &y, &transpose_y);
  /* A vector becomes a row on the left or a column on the right, and the added axis is summed
   * away, which costs nothing. */
  bool x_vector = rank_of(x) == 1 && rank_of(y) > 0, y_vector = rank_of(y) == 1 && rank_of(x) > 0;
  if (x_vector) {
    x = call_op(builder, &op_insert_axes, x, first);
    transpose_x = build_one_integer(builder, false);
  }
  if (y_vector) {
    y = call_op(builder, &op_insert_axes, y, last);
    transpose_y = build_one_integer(builder, false);
  }
  if (builder_failed(builder)) return NULL;
  const Node *product = rank_of(x) > 2 && rank_of(y) == 2 && !literal_flag(transpose_x)
                            ? build_flattened(builder, x, y, literal_flag(transpose_y))
                            : call_op(builder, op, x, y, transpose_x, transpose_y);
  if (y_vector) product = call_op(builder, &op_reduce_sum, product, last);
  return x_vector ? call_op(builder, &op_reduce_sum, product, first) : product;
}

const Op op_matmul = {
    .name = "matmul",
    .summary = "Multiplies matrices, vectors, or batches of matrices.",
    .parameters = {VALUE("x"), VALUE("y"), OPTIONAL("transpose_x"), OPTIONAL("transpose_y")},
    .build = matmul_build,
    .shape = matmul_shape,
    .prepare = matmul_prepare,
    .gradient = matmul_gradient,
};
