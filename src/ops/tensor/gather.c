/* Indexing, and its adjoint. In both rows the indices are operand 1. */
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
  return scatter_add_run(kernel_state(kernel), out, NULL, operands[0], operands[1]) ? NULL
                                                                                    : out_of_range;
}

static const char *scatter_add_onto(const Kernel *kernel, void *out, const void *const *operands,
                                    void *scratch) {
  (void)scratch;
  return scatter_add_run(kernel_state(kernel), out, operands[SUM_ONTO], operands[0], operands[1])
             ? NULL
             : out_of_range;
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
