/* Reading rows by index, and combining rows by index. The indices are always operand 1. */
#include "kernels/movement.h"
#include "ops/tensor/rules.h"

static const char out_of_range[] = "an index is negative, or not below the size of its axis";

/* The shape of the rows that the indices pick from the table. */
static bool picked_shape(const TensorCall *call, const Shape *table, size_t axis_parameter,
                         Shape *rows, Error *error) {
  const Shape *indices = &call->shapes[1];
  int axis;
  if (!check_dtype(call, 1, 1U << DTYPE_INT32 | 1U << DTYPE_INT64, error) ||
      !read_axis(call, axis_parameter, table->rank, 0, &axis, error))
    return false;
  *rows = (Shape){.dtype = table->dtype, .rank = UNKNOWN};
  if (table->rank == UNKNOWN || indices->rank == UNKNOWN) return true;
  if (table->rank - 1 + indices->rank > MAX_RANK)
    return fail_shape(call, error, "cannot index %s with %s: a tensor has at most %d axes",
                      shape_label(table).text, LABEL(call, 1), MAX_RANK);
  rows->rank = 0;
  for (int i = 0; i < axis; i++) rows->dims[rows->rank++] = table->dims[i];
  for (int i = 0; i < indices->rank; i++) rows->dims[rows->rank++] = indices->dims[i];
  for (int i = axis + 1; i < table->rank; i++) rows->dims[rows->rank++] = table->dims[i];
  return true;
}

static void prepare_indexing(const TensorCall *call, const Shape *table, size_t axis_parameter,
                             KernelRun *run, Kernel *kernel) {
  int axis = 0;
  read_axis(call, axis_parameter, table->rank, 0, &axis, CHECKED);
  Indexing indexing = {table->dtype, call->shapes[1].dtype, axis_view(table, axis),
                       shape_elements(&call->shapes[1])};
  kernel_set(kernel, run, indexing, 0);
}

/* ---- gather ---- */

static bool gather_shape(const TensorCall *call, Shape *result, Error *error) {
  return picked_shape(call, &call->shapes[0], 2, result, error);
}

static const char *run_gather(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  return gather_run(kernel_state(kernel), out, operands[0], operands[1]) ? NULL : out_of_range;
}

static void gather_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  prepare_indexing(call, &call->shapes[0], 2, run_gather, kernel);
}

static const Node *gather_gradient(const Backward *backward, size_t operand) {
  const Node *const *operands = backward->operands;
  return call_op(backward->builder, &op_scatter_add, backward->cotangent, operands[1],
                 operands[operand], operands[2]);
}

const Op op_gather = {
    .name = "gather",
    .summary = "Picks the positions that the indices name, along an axis or along the first.",
    .parameters = {VALUE("x"), VALUE("indices"), OPTIONAL("axis")},
    .shape = gather_shape,
    .prepare = gather_prepare,
    .gradient = gather_gradient,
};

/* ---- scatter_add ---- */

static const char *scatter(const Kernel *kernel, ElementFunction function, void *out,
                           const void *start, const void *rows, const void *indices) {
  return scatter_run(kernel_state(kernel), function, out, start, rows, indices) ? NULL
                                                                                : out_of_range;
}

static bool scatter_add_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape rows;
  *result = shape_with_dtype(&call->shapes[2], call->shapes[0].dtype);
  return check_dtype(call, 0, DTYPES_NUMBER, error) &&
         picked_shape(call, result, 3, &rows, error) &&
         (check_operand(call, 0, &rows, error) ||
          fail_hint(error, "the rows have the sizes that gather(like, indices, axis) would give"));
}

static const char *run_scatter_add(const Kernel *kernel, void *out, const void *const *operands,
                                   void *scratch) {
  (void)scratch;
  return scatter(kernel, ELEMENT_ADD, out, NULL, operands[0], operands[1]);
}

static const char *scatter_add_onto(const Kernel *kernel, void *out, const void *const *operands,
                                    void *scratch) {
  (void)scratch;
  return scatter(kernel, ELEMENT_ADD, out, operands[SUM_ONTO], operands[0], operands[1]);
}

static void scatter_add_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  prepare_indexing(call, result, 3, run_scatter_add, kernel);
  /* Sums of float32 would round noticeably otherwise than they are written. */
  if (dtype_in(result->dtype, DTYPES_INTEGER | 1U << DTYPE_FLOAT64))
    kernel->run_onto = scatter_add_onto;
}

static const Node *scatter_add_gradient(const Backward *backward, size_t operand) {
  (void)operand;
  return call_op(backward->builder, &op_gather, backward->cotangent, backward->operands[1],
                 backward->operands[3]);
}

const Op op_scatter_add = {
    .name = "scatter_add",
    .summary = "Adds each row at its index, into zeros with the sizes of `like`.",
    .parameters = {VALUE("rows"), VALUE("indices"), LIKE, OPTIONAL("axis")},
    .shape = scatter_add_shape,
    .prepare = scatter_add_prepare,
    .gradient = scatter_add_gradient,
};

/* ---- scatter_multiply, scatter_min and scatter_max ---- */

static bool combine_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape rows;
  *result = call->shapes[0];
  return check_dtype(call, 0, call->op->dtypes, error) &&
         picked_shape(call, result, 3, &rows, error) &&
         (check_operand(call, 2, &rows, error) ||
          fail_hint(error, "the rows have the sizes that gather(x, indices, axis) would give"));
}

static const Node *gathered(const Backward *backward, const Node *table) {
  return call_op(backward->builder, &op_gather, table, backward->operands[1],
                 backward->operands[3]);
}

/* For each element of x, its own term and those of the rows that meet it, added up. */
static const Node *added_up(const Backward *backward, const Node *own, const Node *rows) {
  Builder *builder = backward->builder;
  return call_op(
      builder, &op_add, own,
      call_op(builder, &op_scatter_add, rows, backward->operands[1], own, backward->operands[3]));
}

static const Node *one_if_equal(Builder *builder, const Node *x, const Node *y) {
  return x != NULL ? build_cast(builder, call_op(builder, &op_equal, x, y), x->type->shape.dtype)
                   : NULL;
}

static const Node *extreme_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *own = one_if_equal(builder, backward->operands[0], backward->result);
  const Node *rows =
      one_if_equal(builder, backward->operands[2], gathered(backward, backward->result));
  const Node *share =
      call_op(builder, &op_divide, backward->cotangent, added_up(backward, own, rows));
  return operand == 0 ? call_op(builder, &op_multiply, own, share)
                      : call_op(builder, &op_multiply, rows, gathered(backward, share));
}

/* A factor taken apart, so that it can be taken out of a product even if it is 0. */
typedef struct {
  const Node *nonzero; /* the factor, or 1 for a zero */
  const Node *count;   /* 1 for a zero, and else 0 */
  const Node *zero;    /* always 0, but for a zero it is the factor, and carries its gradient */
} Factor;

static Factor factor_of(Builder *builder, const Node *value) {
  DType dtype = value->type->shape.dtype;
  const Node *zero = build_scalar(builder, dtype, 0);
  const Node *is_zero = call_op(builder, &op_equal, value, zero);
  return (Factor){call_op(builder, &op_select, is_zero, build_scalar(builder, dtype, 1), value),
                  build_cast(builder, is_zero, dtype),
                  call_op(builder, &op_select, is_zero, value, zero)};
}

/* Each factor's slope is the product of the others. */
static const Node *product_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *const *operands = backward->operands;
  Factor own = factor_of(builder, operands[0]), rows = factor_of(builder, operands[2]);
  const Node *product =
      call_op(builder, &op_scatter_multiply, own.nonzero, operands[1], rows.nonzero, operands[3]);
  Factor all = {call_op(builder, &op_multiply, backward->cotangent, product),
                added_up(backward, own.count, rows.count), added_up(backward, own.zero, rows.zero)};
  if (operand == 2) {
    all = (Factor){gathered(backward, all.nonzero), gathered(backward, all.count),
                   gathered(backward, all.zero)};
    own = rows;
  }
  DType dtype = backward->result->type->shape.dtype;
  const Node *others = call_op(builder, &op_subtract, all.count, own.count);
  const Node *lone_zero =
      call_op(builder, &op_multiply, one_if_equal(builder, others, build_scalar(builder, dtype, 1)),
              call_op(builder, &op_subtract, all.zero, own.zero));
  const Node *zeros = call_op(
      builder, &op_add, one_if_equal(builder, others, build_scalar(builder, dtype, 0)), lone_zero);
  return call_op(builder, &op_multiply, call_op(builder, &op_divide, all.nonzero, own.nonzero),
                 zeros);
}

#define COMBINATION(row, function, set, rule, text)                                                \
  static const char *run_##row(const Kernel *kernel, void *out, const void *const *operands,       \
                               void *scratch) {                                                    \
    (void)scratch;                                                                                 \
    return scatter(kernel, ELEMENT_##function, out, operands[0], operands[2], operands[1]);        \
  }                                                                                                \
  static void row##_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {         \
    prepare_indexing(call, result, 3, run_##row, kernel);                                          \
  }                                                                                                \
  const Op op_##row = {                                                                            \
      .name = #row,                                                                                \
      .summary = (text),                                                                           \
      .parameters = {VALUE("x"), VALUE("indices"), VALUE("rows"), OPTIONAL("axis")},               \
      .shape = combine_shape,                                                                      \
      .prepare = row##_prepare,                                                                    \
      .dtypes = (set),                                                                             \
      .gradient = (rule)}

COMBINATION(scatter_multiply, MULTIPLY, DTYPES_NUMBER, product_gradient,
            "Multiplies x, at each index, by that index's row.");
COMBINATION(scatter_min, MINIMUM, DTYPES_ORDERED, extreme_gradient,
            "Lowers x, at each index, to that index's row; ties share the gradient.");
COMBINATION(scatter_max, MAXIMUM, DTYPES_ORDERED, extreme_gradient,
            "Raises x, at each index, to that index's row; ties share the gradient.");
