/* Tensor operations in the operators of ONNX's set 18. */
#include "formats/onnx/graph.h"
#include "ops/tensor.h"

typedef struct {
  Graph *graph;
  const Node *call;
  const char *const *operands;
  const char *type; /* the operation's nearest operator */
} Translation;

static const Value *literal(const Translation *at, size_t operand) {
  return call_operand(at->call, operand)->literal.value;
}

/* Number `index` of `count`, where each one that is given stands for an equal share. */
static int64_t spread(const Translation *at, size_t operand, size_t index, size_t count,
                      int64_t fallback) {
  const Value *given = literal(at, operand);
  return given->count > 0 ? value_integer(given, index * given->count / count) : fallback;
}

static int64_t single(const Translation *at, size_t operand, int64_t fallback) {
  return spread(at, operand, 0, 1, fallback);
}
static const char *one_integer(Graph *graph, int64_t integer) {
  return graph_integers(graph, &integer, 1);
}

static const char *directly(const Translation *at) {
  return graph_node(at->graph, at->type, at->operands,
                    op_parameter_count(node_called_op(at->call)));
}
static const char *first_only(const Translation *at) {
  return graph_call(at->graph, at->type, at->operands[0]);
}
static const char *negated(const Translation *at) {
  return graph_call(at->graph, "Not", directly(at));
}
static const char *by_shape(const Translation *at) {
  return graph_call(at->graph, at->type, at->operands[0],
                    graph_call(at->graph, "Shape", at->operands[1]));
}

static const char *is_finite(const Translation *at) {
  Graph *graph = at->graph;
  return graph_call(graph, "Not",
                    graph_call(graph, "Or", graph_call(graph, "IsNaN", at->operands[0]),
                               graph_call(graph, "IsInf", at->operands[0])));
}

static const char *cast_to_result(const Translation *at, const char *value) {
  const char *name = graph_call(at->graph, "Cast", value);
  graph_set_integer(at->graph, "to", onnx_dtype_code(at->call->type->shape.dtype));
  return name;
}

static const char *cast(const Translation *at) { return cast_to_result(at, at->operands[0]); }

static const char *zeros_like(const Translation *at) {
  return cast_to_result(at, graph_call(at->graph, "ConstantOfShape",
                                       graph_call(at->graph, "Shape", at->operands[0])));
}

static const char *size(const Translation *at) {
  const char *sizes = graph_call(at->graph, "Shape", at->operands[0]);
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

static const char *along_axis(const Translation *at) {
  const char *name = graph_node(at->graph, at->type, at->operands, 2);
  graph_set_integer(at->graph, "axis", single(at, 2, 0));
  return name;
}

static const char *slice(const Translation *at) {
  return graph_call(at->graph, "Slice", at->operands[0], at->operands[2],
                    one_integer(at->graph, single(at, 3, INT64_MAX)), at->operands[1]);
}

static const char *permute(Graph *graph, const char *value, const int64_t *order, size_t rank) {
  const char *name = graph_call(graph, "Transpose", value);
  if (rank > 0) graph_set_integers(graph, "perm", order, rank);
  return name;
}

static const char *transpose(const Translation *at) {
  int64_t order[MAX_RANK], rank = (int64_t)literal(at, 1)->count;
  for (int64_t i = 0; i < rank; i++)
    order[i] = (value_integer(literal(at, 1), (size_t)i) + rank) % rank;
  return permute(at->graph, at->operands[0], order, (size_t)rank);
}

static const char *matrix(const Translation *at, size_t operand) {
  int64_t order[MAX_RANK], rank = call_operand(at->call, operand)->type->shape.rank;
  if (single(at, 2 + operand, 0) == 0 || rank < 2) return at->operands[operand];
  for (int64_t i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
  return permute(at->graph, at->operands[operand], order, (size_t)rank);
}

static const char *matmul(const Translation *at) {
  return graph_call(at->graph, "MatMul", matrix(at, 0), matrix(at, 1));
}

/* ONNX has channels first, and pads as top, left, bottom, right. */
static const char *windowed(const Translation *at) {
  Graph *graph = at->graph;
  bool pool = node_called_op(at->call) != &op_conv2d;
  const char *inputs[] = {permute(graph, at->operands[0], (int64_t[]){0, 3, 1, 2}, 4),
                          pool ? NULL
                               : permute(graph, at->operands[1], (int64_t[]){3, 2, 0, 1}, 4)};
  const char *name = graph_node(graph, at->type, inputs, pool ? 1 : 2);
  int64_t window[2], strides[2], pads[4];
  for (size_t i = 0; i < 2; i++) {
    window[i] = pool ? spread(at, 1, i, 2, 2) : 1;
    strides[i] = spread(at, 2, i, 2, window[i]);
    pads[i] = spread(at, 3, 2 * i, 4, 0);
    pads[2 + i] = spread(at, 3, 2 * i + 1, 4, 0);
  }
  if (pool) graph_set_integers(graph, "kernel_shape", window, 2);
  graph_set_integers(graph, "strides", strides, 2);
  graph_set_integers(graph, "pads", pads, 4);
  return permute(graph, name, (int64_t[]){0, 2, 3, 1}, 4);
}

/* clang-format off */
static const struct {
  const Op *op;
  const char *type;
  const char *(*translate)(const Translation *at);
} rules[] = {
    {&op_negate, "Neg", directly}, {&op_abs, "Abs", directly}, {&op_sign, "Sign", directly},
    {&op_relu, "Relu", directly}, {&op_exp, "Exp", directly}, {&op_log, "Log", directly},
    {&op_sqrt, "Sqrt", directly}, {&op_tanh, "Tanh", directly}, {&op_sin, "Sin", directly},
    {&op_cos, "Cos", directly}, {&op_sigmoid, "Sigmoid", directly}, {&op_add, "Add", directly},
    {&op_floor, "Floor", directly}, {&op_round, "Round", directly}, {&op_power, "Pow", directly},
    {&op_subtract, "Sub", directly}, {&op_multiply, "Mul", directly}, {&op_less, "Less", directly},
    {&op_divide, "Div", directly}, {&op_minimum, "Min", directly}, {&op_maximum, "Max", directly},
    {&op_equal, "Equal", directly}, {&op_not_equal, "Equal", negated},
    {&op_less_equal, "LessOrEqual", directly}, {&op_logical_not, "Not", directly},
    {&op_logical_and, "And", directly}, {&op_logical_or, "Or", directly},
    {&op_select, "Where", directly}, {&op_softmax, "Softmax", directly},
    {&op_reshape, "Reshape", directly}, {&op_insert_axes, "Unsqueeze", directly},
    {&op_stop_gradient, "Identity", first_only}, {&op_same_shape, "Identity", first_only},
    {&op_reshape_like, "Reshape", by_shape}, {&op_broadcast_like, "Expand", by_shape},
    {&op_reduce_sum, "ReduceSum", reduce}, {&op_reduce_min, "ReduceMin", reduce},
    {&op_reduce_max, "ReduceMax", reduce}, {&op_argmax, "ArgMax", argmax},
    {&op_gather, "Gather", along_axis}, {&op_concatenate, "Concat", along_axis},
    {&op_conv2d, "Conv", windowed}, {&op_max_pool2d, "MaxPool", windowed},
    {&op_average_pool2d, "AveragePool", windowed}, {&op_is_finite, NULL, is_finite},
    {&op_cast, NULL, cast}, {&op_zeros_like, NULL, zeros_like}, {&op_size, NULL, size},
    {&op_slice, NULL, slice}, {&op_transpose, NULL, transpose}, {&op_matmul, NULL, matmul}};
/* clang-format on */

const char *graph_translate(Graph *graph, const Node *call, const char *const *operands) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    if (rules[i].op == node_called_op(call))
      return rules[i].translate(&(Translation){graph, call, operands, rules[i].type});
  return NULL;
}
