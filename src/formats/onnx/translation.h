/* What the rules share that write tensor operations in the operators of ONNX's set 18. A value is
 * its name in the graph. Every operand's rank is known. */
#ifndef HANSA_FORMATS_ONNX_TRANSLATION_H
#define HANSA_FORMATS_ONNX_TRANSLATION_H

#include "formats/onnx/graph.h"
#include "ops/tensor.h"

typedef struct {
  Graph *graph;
  const Node *call;
  const char *const *operands;
  const char *type; /* the operation's nearest operator */
} Translation;

typedef struct {
  const Op *op;
  const char *type;
  const char *(*translate)(const Translation *at); /* NULL if this call has no match */
} Rule;

/* Each ends with a rule that has no operation. */
extern const Rule elementwise_rules[], indexing_rules[], window_rules[];

/* ---- Reading the call ---- */

static inline const Shape *shape_of(const Translation *at, size_t operand) {
  return &call_operand(at->call, operand)->type->shape;
}

static inline const Value *literal(const Translation *at, size_t operand) {
  return call_operand(at->call, operand)->literal.value;
}

/* Number `index` of `count`, where each one that is given stands for an equal share. */
static inline int64_t spread(const Translation *at, size_t operand, size_t index, size_t count,
                             int64_t fallback) {
  const Value *given = literal(at, operand);
  return given->count > 0 ? value_integer(given, index * given->count / count) : fallback;
}

static inline int64_t single(const Translation *at, size_t operand, int64_t fallback) {
  return spread(at, operand, 0, 1, fallback);
}

/* An axis of the result, counted from the front. */
static inline int axis_of(const Translation *at, size_t operand, int fallback) {
  int axis = (int)single(at, operand, fallback);
  return axis < 0 ? axis + at->call->type->shape.rank : axis;
}

/* ---- Writing nodes ---- */

/* A scalar constant. */
const char *translation_number(const Translation *at, DType dtype, double number);

static inline const char *one_integer(Graph *graph, int64_t integer) {
  return graph_integers(graph, &integer, 1);
}

/* The nearest operator, on all the operands. */
static inline const char *directly(const Translation *at) {
  return graph_node(at->graph, at->type, at->operands,
                    op_parameter_count(node_called_op(at->call)));
}

static inline const char *sizes_of(const Translation *at, size_t operand) {
  return graph_call(at->graph, "Shape", at->operands[operand]);
}

static inline const char *cast_to(Graph *graph, const char *value, DType dtype) {
  const char *name = graph_call(graph, "Cast", value);
  graph_set_integer(graph, "to", onnx_dtype_code(dtype));
  return name;
}

static inline const char *cast_to_result(const Translation *at, const char *value) {
  return cast_to(at->graph, value, at->call->type->shape.dtype);
}

/* In the result's dtype. */
static inline const char *zeros_of(const Translation *at, const char *sizes) {
  return cast_to_result(at, graph_call(at->graph, "ConstantOfShape", sizes));
}

static inline const char *reshaped(Graph *graph, const char *value, const char *sizes) {
  const char *name = graph_call(graph, "Reshape", value, sizes);
  graph_set_integer(graph, "allowzero", 1);
  return name;
}

static inline const char *permute(Graph *graph, const char *value, const int64_t *order,
                                  size_t rank) {
  const char *name = graph_call(graph, "Transpose", value);
  if (rank > 0) graph_set_integers(graph, "perm", order, rank);
  return name;
}

#endif
