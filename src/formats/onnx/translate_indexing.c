/* Operations that cut, join, index or sort along one axis, in ONNX. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/translation.h"

#define NODE(...) graph_call(at->graph, __VA_ARGS__)

/* Gives the last node its axis. */
static const char *along(const Translation *at, int64_t axis, const char *name) {
  graph_set_integer(at->graph, "axis", axis);
  return name;
}

/* An operand's sizes, from one axis up to another. */
static const char *some_sizes(const Translation *at, size_t operand, int start, int end) {
  const char *sizes = sizes_of(at, operand);
  graph_set_integer(at->graph, "start", start);
  graph_set_integer(at->graph, "end", end);
  return sizes;
}

static const char *along_axis(const Translation *at) {
  return along(at, single(at, 2, 0), NODE(at->type, at->operands[0], at->operands[1]));
}

static const char *slice(const Translation *at) {
  return NODE("Slice", at->operands[0], at->operands[2],
              one_integer(at->graph, single(at, 3, INT64_MAX)), at->operands[1]);
}

/* slice_like and pad_like. */
static const char *part(const Translation *at) {
  bool pads = node_called_op(at->call) == &op_pad_like;
  int axis = axis_of(at, 2, 0);
  const char *extent = some_sizes(at, pads ? 1 : 0, axis, axis + 1);
  const char *length = some_sizes(at, pads ? 0 : 1, axis, axis + 1), *start = at->operands[3];
  if (literal(at, 3)->count == 0) {
    start = NODE("Sub", extent, length);
  } else if (single(at, 3, 0) < 0) {
    start = NODE("Add", extent, start);
    start = NODE("Max", start, one_integer(at->graph, 0));
  } else {
    start = NODE("Min", start, extent);
  }
  const char *end = NODE("Add", start, length);
  if (!pads) return NODE("Slice", at->operands[0], start, end, at->operands[2]);
  const char *amounts = along(at, 0, NODE("Concat", start, NODE("Sub", extent, end)));
  return NODE("Pad", at->operands[0], amounts, translation_number(at, shape_of(at, 0)->dtype, 0),
              at->operands[2]);
}

/* The rule's type is the reduction. ScatterElements wants an index for every element. */
static const char *scatter(const Translation *at) {
  Graph *graph = at->graph;
  bool into_zeros = node_called_op(at->call) == &op_scatter_add;
  size_t table = into_zeros ? 2 : 0;
  int axis = axis_of(at, 3, 0), rank = at->call->type->shape.rank;
  int64_t line[MAX_RANK];
  for (int each = 0; each < rank; each++) line[each] = each == axis ? -1 : 1;
  const char *count = NODE("Size", at->operands[1]), *outer = some_sizes(at, table, 0, axis);
  count = NODE("Unsqueeze", count, one_integer(graph, 0));
  const char *sizes =
      along(at, 0, NODE("Concat", outer, count, some_sizes(at, table, axis + 1, rank)));
  const char *rows = reshaped(graph, at->operands[2 - table], sizes);
  const char *indices = NODE(
      "Expand", reshaped(graph, at->operands[1], graph_integers(graph, line, (size_t)rank)), sizes);
  const char *start = into_zeros ? zeros_of(at, sizes_of(at, table)) : at->operands[table];
  const char *name = along(at, axis, NODE("ScatterElements", start, indices, rows));
  Wire__OnnxAttribute *reduction = graph_add_attribute(graph, "reduction", ONNX_STRING);
  if (reduction != NULL) reduction->s = (char *)at->type;
  return name;
}

/* Gives the last node, whose output has that name, a second output. */
static const char *second_output(Graph *graph, const char *first) {
  if (packer_failed(&graph->packer)) return NULL;
  size_t byte_count = strlen(first) + sizeof "_second";
  char *name = packer_allocate(&graph->packer, byte_count, 1);
  char **outputs = packer_allocate(&graph->packer, 2, sizeof *outputs);
  if (name == NULL || outputs == NULL) return NULL;
  snprintf(name, byte_count, "%s_second", first);
  outputs[0] = (char *)first;
  outputs[1] = name;
  Wire__OnnxNode *node = graph->nodes.items[graph->nodes.count - 1];
  node->output = outputs;
  node->n_output = 2;
  return name;
}

/* sort and argsort. TopK keeps the order of ties, and has none for NaN, which goes with infinity.
 */
static const char *sorted(const Translation *at) {
  const char *x = at->operands[0], *keys = x;
  DType dtype = shape_of(at, 0)->dtype;
  int axis = axis_of(at, 1, -1);
  if (dtype_in(dtype, DTYPES_FLOAT))
    keys = NODE("Where", NODE("IsNaN", x), translation_number(at, dtype, INFINITY), x);
  const char *values = along(at, axis, NODE("TopK", keys, some_sizes(at, 0, axis, axis + 1)));
  graph_set_integer(at->graph, "largest", 0);
  const char *order = second_output(at->graph, values);
  if (node_called_op(at->call) == &op_argsort) return cast_to_result(at, order);
  return along(at, axis, NODE("GatherElements", x, order));
}

static const char *search_sorted(const Translation *at) {
  const char *last = one_integer(at->graph, -1), *values = NODE("Unsqueeze", at->operands[1], last);
  const char *count =
      NODE("ReduceSum", cast_to_result(at, NODE("LessOrEqual", at->operands[0], values)), last);
  graph_set_integer(at->graph, "keepdims", 0);
  return count;
}

/* clang-format off */
const Rule indexing_rules[] = {
    {&op_gather, "Gather", along_axis}, {&op_concatenate, "Concat", along_axis},
    {&op_slice, NULL, slice}, {&op_slice_like, NULL, part}, {&op_pad_like, NULL, part},
    {&op_scatter_add, "add", scatter}, {&op_scatter_multiply, "mul", scatter},
    {&op_scatter_min, "min", scatter}, {&op_scatter_max, "max", scatter}, {&op_sort, NULL, sorted},
    {&op_argsort, NULL, sorted}, {&op_search_sorted, NULL, search_sorted}, {0}};
/* clang-format on */
