#include "formats/onnx/graph.h"

#include <stdio.h>
#include <string.h>

#include "ir/computation.h"

enum { MAX_ATTRIBUTES = 13, NAME_BYTES = 24 };

static char *new_name(Graph *graph) {
  char *name = packer_allocate(&graph->packer, NAME_BYTES, 1);
  if (name != NULL) snprintf(name, NAME_BYTES, "v%zu", graph->name_count++);
  return name;
}

const char *graph_constant(Graph *graph, Value *tensor) {
  Packer *packer = &graph->packer;
  Wire__OnnxTensor *message = new_message(packer, onnx_tensor);
  if (message == NULL || arena_keep(&packer->arena, value_retain(tensor), packer->error) == NULL)
    return NULL;
  message->name = new_name(graph);
  message->dims = (int64_t *)tensor->dims;
  message->n_dims = (size_t)tensor->rank;
  message->data_type = onnx_dtype_code(tensor->dtype);
  message->raw_data =
      (ProtobufCBinaryData){tensor->count * dtype_size(tensor->dtype), tensor->data};
  return list_push(&graph->initializers, message, packer->error) ? message->name : NULL;
}

const char *graph_integers(Graph *graph, const int64_t *integers, size_t count) {
  if (packer_failed(&graph->packer)) return NULL;
  Value *tensor =
      value_tensor_copy(&(Shape){DTYPE_INT64, 1, {(int64_t)count}}, integers, graph->packer.error);
  const char *name = graph_constant(graph, tensor);
  value_release(tensor);
  return name;
}

const char *graph_node(Graph *graph, const char *type, const char *const *inputs, size_t count) {
  Packer *packer = &graph->packer;
  Wire__OnnxNode *node = new_message(packer, onnx_node);
  char **names = packer_allocate(packer, count + 1, sizeof *names);
  if (names == NULL) return NULL;
  memcpy((void *)names, (const void *)inputs, count * sizeof *names);
  names[count] = new_name(graph);
  node->op_type = (char *)type;
  node->input = names;
  node->n_input = count;
  node->output = names + count;
  node->n_output = 1;
  node->attribute = packer_allocate(packer, MAX_ATTRIBUTES, sizeof *node->attribute);
  return list_push(&graph->nodes, node, packer->error) ? names[count] : NULL;
}

Wire__OnnxAttribute *graph_add_attribute(Graph *graph, const char *name, int type) {
  Wire__OnnxAttribute *attribute = new_message(&graph->packer, onnx_attribute);
  if (attribute == NULL) return NULL;
  Wire__OnnxNode *node = graph->nodes.items[graph->nodes.count - 1];
  attribute->name = (char *)name;
  attribute->type = type;
  return node->attribute[node->n_attribute++] = attribute;
}

void graph_set_integer(Graph *graph, const char *name, int64_t integer) {
  Wire__OnnxAttribute *attribute = graph_add_attribute(graph, name, ONNX_INT);
  if (attribute == NULL) return;
  attribute->integer_case = WIRE__ONNX_ATTRIBUTE__INTEGER_I;
  attribute->i = integer;
}

void graph_set_integers(Graph *graph, const char *name, const int64_t *integers, size_t count) {
  Wire__OnnxAttribute *attribute = graph_add_attribute(graph, name, ONNX_INTS);
  if (attribute == NULL) return;
  attribute->ints =
      arena_copy(&graph->packer.arena, integers, count, sizeof *integers, graph->packer.error);
  attribute->n_ints = count;
}
