/* Walking decision trees: one level on bins, or whole trees on numbers. */
#include "kernels/trees.h"
#include "ops/tensor/rules.h"

/* ---- descend ---- */

static bool descend_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape bins = shape_ranked(&call->shapes[1], 2), children = shape_ranked(&call->shapes[3], 3);
  if (!check_bins(call, 1, error) ||
      !check_operand(call, 3, &(Shape){DTYPE_INT32, 3, {UNKNOWN, UNKNOWN, UNKNOWN}}, error))
    return false;
  *result = (Shape){DTYPE_INT32, 2, {children.dims[0], bins.dims[0]}};
  return check_operand(call, 0, result, error) &&
         check_operand(call, 2, &(Shape){DTYPE_INT32, 2, {children.dims[0], children.dims[1]}},
                       error);
}

static const char *run_descend(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  (void)scratch;
  return descent_run(kernel_state(kernel), out, operands[0], operands[1], operands[2], operands[3])
             ? NULL
             : "a node, a column or a bin is negative, or not below the size of its axis";
}

static void descend_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  const int64_t *sizes = call->shapes[3].dims;
  Descent descent = {bin_table(&call->shapes[1]), (size_t)sizes[0], (size_t)sizes[1],
                     (size_t)sizes[2]};
  kernel_set(kernel, run_descend, descent, 0);
}

const Op op_descend = {
    .name = "descend",
    .summary = "Moves each of the int32 nodes [trees, rows] to the one of its children [trees, "
               "nodes, bins] that the row's bin names, in the node's column [trees, nodes].",
    .parameters = {VALUE("nodes"), VALUE("bins"), VALUE("columns"), VALUE("children")},
    .shape = descend_shape,
    .prepare = descend_prepare,
};

/* ---- walk_trees ---- */

enum { ROWS, IS_CATEGORY, COLUMNS, THRESHOLDS, SIDES, LEAVES };

/* The operands need not agree on their rounds, so no size that a type leaves open can fail. */
static bool walk_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape rows = shape_ranked(&call->shapes[ROWS], 2),
        leaves = shape_ranked(&call->shapes[LEAVES], 3);
  if (!check_operand(call, ROWS, &(Shape){DTYPE_FLOAT32, 2, {UNKNOWN, UNKNOWN}}, error) ||
      !check_operand(call, LEAVES, &(Shape){DTYPE_FLOAT32, 3, {UNKNOWN, UNKNOWN, UNKNOWN}}, error))
    return false;
  int64_t outputs = leaves.dims[1], count = leaves.dims[2],
          nodes = count == UNKNOWN ? UNKNOWN : count - 1;
  *result = (Shape){DTYPE_FLOAT32, 2, {rows.dims[0], outputs}};
  if (count != UNKNOWN && (count < 1 || count > 1 << MAX_TREE_DEPTH || (count & (count - 1)) != 0))
    return fail_shape(call, error, "needs a power of 2 up to 2^%d leaves in a tree, but found %s",
                      MAX_TREE_DEPTH, LABEL(call, LEAVES));
  return check_operand(call, IS_CATEGORY, &(Shape){DTYPE_BOOL, 1, {rows.dims[1]}}, error) &&
         check_operand(call, COLUMNS, &(Shape){DTYPE_INT32, 3, {UNKNOWN, outputs, nodes}}, error) &&
         check_operand(call, THRESHOLDS, &(Shape){DTYPE_FLOAT32, 3, {UNKNOWN, outputs, nodes}},
                       error) &&
         check_operand(call, SIDES, &(Shape){DTYPE_BOOL, 4, {UNKNOWN, outputs, nodes, UNKNOWN}},
                       error) &&
         ((rows.dims[1] != 0 && shape_ranked(&call->shapes[SIDES], 4).dims[3] != 0) ||
          fail_shape(call, error, "needs a column, and a side for missing values"));
}

static const char *run_walk(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  (void)scratch;
  walk_run(kernel_state(kernel), out, operands[ROWS],
           &(Trees){operands[IS_CATEGORY], operands[COLUMNS], operands[THRESHOLDS], operands[SIDES],
                    operands[LEAVES]});
  return NULL;
}

static void walk_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  int64_t rounds = INT64_MAX;
  for (size_t i = COLUMNS; i <= LEAVES; i++)
    if (call->shapes[i].dims[0] < rounds) rounds = call->shapes[i].dims[0];
  Walk walk = {(size_t)result->dims[0],
               (size_t)call->shapes[ROWS].dims[1],
               (size_t)rounds,
               (size_t)result->dims[1],
               (size_t)__builtin_ctzll((uint64_t)call->shapes[LEAVES].dims[2]),
               (size_t)call->shapes[SIDES].dims[3]};
  kernel_set(kernel, run_walk, walk, 0);
}

const Op op_walk_trees = {
    .name = "walk_trees",
    .summary = "Adds up the leaves [rounds, outputs, leaves] that each row of x reaches, in the "
               "rounds that all the operands have. docs/formats.md says how trees are laid out.",
    .parameters = {VALUE("x"), VALUE("is_category"), VALUE("columns"), VALUE("thresholds"),
                   VALUE("goes_right"), VALUE("leaves")},
    .shape = walk_shape,
    .prepare = walk_prepare,
};
