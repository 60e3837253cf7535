/* Writes an ONNX graph, a node at a time. Failure is the packer's, and is sticky. */
#ifndef HANSA_FORMATS_ONNX_GRAPH_H
#define HANSA_FORMATS_ONNX_GRAPH_H

#include "formats/onnx/tensor.h"

#define ONNX_ML_DOMAIN "ai.onnx.ml"

typedef struct {
  Packer packer;
  LIST(Wire__OnnxNode *) nodes;
  LIST(Wire__OnnxTensor *) initializers;
  size_t name_count;
  bool uses_ml_domain;
} Graph;

/* Each of these three gives the name of a new value. */
const char *graph_constant(Graph *graph, Value *tensor);
const char *graph_integers(Graph *graph, const int64_t *integers, size_t count);
const char *graph_node(Graph *graph, const char *type, const char *const *inputs, size_t count);
#define graph_call(graph, type, ...)                                                               \
  graph_node(graph, type, (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

/* These give the last node an attribute. The caller fills in the first one's. */
Wire__OnnxAttribute *graph_add_attribute(Graph *graph, const char *name, int type);
void graph_set_integer(Graph *graph, const char *name, int64_t integer);
void graph_set_integers(Graph *graph, const char *name, const int64_t *integers, size_t count);

/* A call of a tensor operation on named operands. NULL, with no error, if ONNX has no match. */
const char *graph_translate(Graph *graph, const Node *call, const char *const *operands);
/* The same for `walk_trees`, whose other operands must be among the constants. */
const char *graph_walk_trees(Graph *graph, const char *rows, Value *const *constants);

#endif
