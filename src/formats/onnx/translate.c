/* Finds each tensor operation's rule, and holds those that reduce, reshape and multiply. */
#include "formats/onnx/translation.h"

const char *translation_number(const Translation *at, DType dtype, double number) {
  Packer *packer = &at->graph->packer;
  Value *scalar =
      packer_failed(packer) ? NULL : value_tensor(&(Shape){.dtype = dtype}, packer->error);
  if (scalar == NULL) return NULL;
  cast_loop(DTYPE_FLOAT64, dtype)(1, scalar->data, (const void *[]){&number}, 0);
  const char *name = graph_constant(at->graph, scalar);
  value_release(scalar);
  return name;
}

static const char *reshape(const Translation *at) {
  return reshaped(at->graph, at->operands[0], at->operands[1]);
}
static const char *reshape_like(const Translation *at) {
  return reshaped(at->graph, at->operands[0], sizes_of(at, 1));
}
static const char *broadcast_like(const Translation *at) {
  return graph_call(at->graph, "Expand", at->operands[0], sizes_of(at, 1));
}
static const char *first_only(const Translation *at) {
  return graph_call(at->graph, at->type, at->operands[0]);
}
static const char *like_only(const Translation *at) {
  return graph_call(at->graph, at->type, at->operands[1]);
}
static const char *insert_axes(const Translation *at) {
  return literal(at, 1)->count > 0 ? directly(at) : at->operands[0];
}
static const char *cast(const Translation *at) { return cast_to_result(at, at->operands[0]); }

static const char *zeros_like(const Translation *at) { return zeros_of(at, sizes_of(at, 0)); }

static const char *size(const Translation *at) {
  const char *sizes = sizes_of(at, 0);
  if (literal(at, 1)->count > 0) sizes = graph_call(at->graph, "Gather", sizes, at->operands[1]);
  const char *product = graph_call(at->graph, "ReduceProd", sizes);
  graph_set_integer(at->graph, "keepdims", 0);
  return cast_to_result(at, product);
}

static const char *reduce(const Translation *at) {
  const char *name =
      graph_node(at->graph, at->type, at->operands, literal(at, 1)->count > 0 ? 2 : 1);
  graph_set_integer(at->graph, "keepdims", single(at, 2, 0));
  return name;
}

static const char *argmax(const Translation *at) {
  const char *name = first_only(at);
  graph_set_integer(at->graph, "axis", single(at, 1, -1));
  graph_set_integer(at->graph, "keepdims", 0);
  return cast_to_result(at, name);
}

/* A size of `like` that is unknown now may turn out to be 1, so the graph finds the axes. */
static const char *sum_like(const Translation *at) {
  Graph *graph = at->graph;
  int added = shape_of(at, 0)->rank - shape_of(at, 1)->rank;
  int64_t ones[MAX_RANK];
  for (int axis = 0; axis < added; axis++) ones[axis] = 1;
  const char *sizes = sizes_of(at, 1);
  const char *kept = graph_call(graph, "Concat", graph_integers(graph, ones, (size_t)added), sizes);
  graph_set_integer(graph, "axis", 0);
  const char *axes =
      graph_call(graph, "NonZero", graph_call(graph, "Equal", kept, one_integer(graph, 1)));
  const char *sums = graph_call(graph, "ReduceSum", at->operands[0],
                                graph_call(graph, "Squeeze", axes, one_integer(graph, 0)));
  graph_set_integer(graph, "noop_with_empty_axes", 1);
  return reshaped(graph, sums, sizes);
}

static const char *cumulative_sum(const Translation *at) {
  const char *name = graph_call(at->graph, "CumSum", at->operands[0],
                                translation_number(at, DTYPE_INT64, axis_of(at, 1, -1)));
  graph_set_integer(at->graph, "reverse", single(at, 2, 0));
  return name;
}

static const char *cross_entropy(const Translation *at) {
  Graph *graph = at->graph;
  const char *last = one_integer(graph, -1),
             *labels = graph_call(graph, "Unsqueeze", at->operands[1], last);
  const char *picked =
      graph_call(graph, "GatherElements", graph_call(graph, "LogSoftmax", at->operands[0]), labels);
  graph_set_integer(graph, "axis", -1);
  return graph_call(graph, "Neg", graph_call(graph, "Squeeze", picked, last));
}

static const char *transpose(const Translation *at) {
  int64_t order[MAX_RANK], rank = (int64_t)literal(at, 1)->count;
  for (int64_t i = 0; i < rank; i++)
    order[i] = (value_integer(literal(at, 1), (size_t)i) + rank) % rank;
  return permute(at->graph, at->operands[0], order, (size_t)rank);
}

static const char *matrix(const Translation *at, size_t operand) {
  int64_t order[MAX_RANK], rank = shape_of(at, operand)->rank;
  if (single(at, 2 + operand, 0) == 0 || rank < 2) return at->operands[operand];
  for (int64_t i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
  return permute(at->graph, at->operands[operand], order, (size_t)rank);
}

static const char *matmul(const Translation *at) {
  return graph_call(at->graph, "MatMul", matrix(at, 0), matrix(at, 1));
}

/* clang-format off */
static const Rule rules[] = {
    {&op_reshape, NULL, reshape}, {&op_reshape_like, NULL, reshape_like},
    {&op_broadcast_like, NULL, broadcast_like}, {&op_sum_like, NULL, sum_like},
    {&op_insert_axes, "Unsqueeze", insert_axes}, {&op_transpose, NULL, transpose},
    {&op_stop_gradient, "Identity", first_only}, {&op_same_shape, "Identity", first_only},
    {&op_cast, NULL, cast}, {&op_zeros_like, NULL, zeros_like}, {&op_size, NULL, size},
    {&op_reduce_sum, "ReduceSum", reduce}, {&op_reduce_min, "ReduceMin", reduce},
    {&op_reduce_max, "ReduceMax", reduce}, {&op_argmax, "ArgMax", argmax},
    {&op_cumulative_sum, NULL, cumulative_sum}, {&op_matmul, NULL, matmul},
    {&op_softmax, "Softmax", directly}, {&op_softmax_cross_entropy, NULL, cross_entropy},
    {&op_random_uniform_like, "RandomUniformLike", like_only},
    {&op_random_normal_like, "RandomNormalLike", like_only}, {0}};
/* clang-format on */

const char *graph_translate(Graph *graph, const Node *call, const char *const *operands) {
  const Rule *const tables[] = {rules, elementwise_rules, indexing_rules, window_rules};
  const Op *op = node_called_op(call);
  for (size_t i = 0; i < op_parameter_count(op); i++)
    if (call_operand(call, i)->type->shape.rank == UNKNOWN) return NULL;
  for (size_t i = 0; i < COUNT_OF(tables); i++)
    for (const Rule *rule = tables[i]; rule->op != NULL; rule++)
      if (rule->op == op) return rule->translate(&(Translation){graph, call, operands, rule->type});
  return NULL;
}
