/* Runs a function on names in place of tensors. Work on constants is done now, and loops unroll. */
#include <string.h>

#include "formats/onnx.h"
#include "formats/onnx/graph.h"
#include "ir/computation.h"
#include "ops/core.h"
#include "ops/tensor.h"

enum { IR_VERSION = 8, OPERATOR_SET = 18, ML_OPERATOR_SET = 3, MAX_NODES = 1000000 };

/* A tensor, or with `items` a struct or a sequence. */
typedef struct Symbol {
  Value *constant;
  const char *name; /* a constant gets one when it is first needed */
  struct Symbol **items;
  size_t count;
} Symbol;

typedef struct {
  Graph graph;
  Map variables;
  Map parameters; /* by tensor, so that each is written once however often it is used */
} Exporter;

static Symbol *symbol_create(Exporter *exporter, Value *constant, const char *name, size_t count) {
  Packer *packer = &exporter->graph.packer;
  Symbol *symbol = packer_allocate(packer, 1, sizeof *symbol),
         **items = packer_allocate(packer, count + 1, sizeof *items);
  if (items == NULL) return NULL;
  *symbol = (Symbol){constant, name, items, count};
  return symbol;
}

static Symbol *symbol_pair(Exporter *exporter, Symbol *first, Symbol *second) {
  Symbol *pair = symbol_create(exporter, NULL, NULL, 2);
  if (pair != NULL) memcpy((void *)pair->items, (Symbol *[]){first, second}, 2 * sizeof(Symbol *));
  return pair;
}

static Symbol *symbol_of(Exporter *exporter, Value *value) {
  Symbol *symbol =
      symbol_create(exporter, value, NULL, value->kind == VALUE_STRUCT ? value->count : 0);
  for (size_t i = 0; symbol != NULL && i < symbol->count; i++)
    symbol->items[i] = symbol_of(exporter, value->items[i]);
  return packer_failed(&exporter->graph.packer) ? NULL : symbol;
}

static Symbol *symbol_of_parameter(Exporter *exporter, Value *tensor) {
  Symbol *symbol = map_get(&exporter->parameters, tensor);
  if (symbol == NULL && (symbol = symbol_of(exporter, tensor)) != NULL &&
      !map_put(&exporter->parameters, tensor, symbol, exporter->graph.packer.error))
    return NULL;
  return symbol;
}

static const char *name_of(Exporter *exporter, Symbol *symbol) {
  if (symbol->name == NULL) symbol->name = graph_constant(&exporter->graph, symbol->constant);
  return symbol->name;
}

static Symbol *refuse(Exporter *exporter, const char *what) {
  Error *error = exporter->graph.packer.error;
  if (error->status == HANSA_OK)
    error_set(error, HANSA_PROGRAM_ERROR, "this model uses %s, which Hansa cannot write as ONNX",
              what);
  return NULL;
}

static Symbol *visit(Exporter *exporter, const Node *node);

static Symbol *visit_call(Exporter *exporter, const Node *lambda, Symbol *argument) {
  bool bound = argument != NULL && map_put(&exporter->variables, lambda->lambda.parameter, argument,
                                           exporter->graph.packer.error);
  return bound ? visit(exporter, lambda->lambda.body) : NULL;
}

static Symbol *visit_tensor_call(Exporter *exporter, const Node *call, Symbol *const *operands) {
  Packer *packer = &exporter->graph.packer;
  const Op *op = node_called_op(call);
  Value *constants[MAX_PARAMETERS];
  const char *names[MAX_PARAMETERS] = {0};
  size_t count = op_parameter_count(op), known = 0;
  for (size_t i = 0; i < count; i++) known += (constants[i] = operands[i]->constant) != NULL;
  if (known == count)
    return symbol_create(
        exporter,
        arena_keep(&packer->arena, op_run_tensor(op, constants, packer->error), packer->error),
        NULL, 0);
  for (size_t i = 0; i < count; i++) names[i] = name_of(exporter, operands[i]);
  const char *name = op == &op_walk_trees ? graph_walk_trees(&exporter->graph, names[0], constants)
                                          : graph_translate(&exporter->graph, call, names);
  return name != NULL && exporter->graph.nodes.count < MAX_NODES
             ? symbol_create(exporter, NULL, name, 0)
             : refuse(exporter, op->name);
}

static Symbol *visit_unstack(Exporter *exporter, const Type *type, Symbol *tensor) {
  if (type->kind != TYPE_TENSOR || type->shape.rank < 1 || type->shape.dims[0] == UNKNOWN ||
      type->shape.dims[0] > MAX_NODES)
    return refuse(exporter, "a loop of no fixed length");
  Graph *graph = &exporter->graph;
  Symbol *rows = symbol_create(exporter, NULL, NULL, (size_t)type->shape.dims[0]);
  const char *zero = graph_integers(graph, &(int64_t){0}, 1);
  for (size_t i = 0; rows != NULL && i < rows->count; i++) {
    const char *row = graph_call(graph, "Gather", name_of(exporter, tensor),
                                 graph_integers(graph, &(int64_t){(int64_t)i}, 1));
    rows->items[i] = symbol_create(exporter, NULL, graph_call(graph, "Squeeze", row, zero), 0);
  }
  return rows;
}

static Symbol *visit_stack(Exporter *exporter, const Type *type, const Symbol *rows) {
  Graph *graph = &exporter->graph;
  const char **names = packer_allocate(&graph->packer, rows->count + 1, sizeof *names),
             *zero = graph_integers(graph, &(int64_t){0}, 1);
  if (type->kind != TYPE_TENSOR || names == NULL) return refuse(exporter, "a stack of structs");
  for (size_t i = 0; i < rows->count; i++)
    names[i] = graph_call(graph, "Unsqueeze", name_of(exporter, rows->items[i]), zero);
  const char *name = graph_node(graph, "Concat", names, rows->count);
  graph_set_integer(graph, "axis", 0);
  return symbol_create(exporter, NULL, name, 0);
}

static Symbol *visit_loop(Exporter *exporter, const Node *call, const Symbol *elements,
                          Symbol *carry) {
  bool scan = node_called_op(call)->kind == OP_SCAN;
  Symbol *outputs = symbol_create(exporter, NULL, NULL, elements->count);
  for (size_t i = 0; outputs != NULL && i < elements->count; i++) {
    Symbol *step = visit_call(exporter, call_operand(call, 2),
                              symbol_pair(exporter, carry, elements->items[i]));
    if (step == NULL) return NULL;
    carry = scan ? step->items[0] : step;
    if (scan) outputs->items[i] = step->items[1];
  }
  return scan ? symbol_pair(exporter, carry, outputs) : carry;
}

static Symbol *visit_op(Exporter *exporter, const Node *call) {
  const Op *op = node_called_op(call);
  if (op == NULL) return refuse(exporter, "an external function");
  Symbol *argument = visit(exporter, call->call.argument);
  if (argument == NULL || op->kind == OP_IDENTITY) return argument;
  if (op->kind == OP_TENSOR)
    return visit_tensor_call(exporter, call,
                             op_parameter_count(op) == 1 ? &argument : argument->items);
  if (op->kind == OP_SCAN || op->kind == OP_REDUCE)
    return visit_loop(exporter, call, argument->items[0], argument->items[1]);
  if (op == &op_unstack) return visit_unstack(exporter, call->call.argument->type, argument);
  return op == &op_stack ? visit_stack(exporter, call->type, argument) : refuse(exporter, op->name);
}

static Symbol *visit(Exporter *exporter, const Node *node) {
  Symbol *made = NULL;
  switch (node->kind) {
  case NODE_REFERENCE: return map_get(&exporter->variables, node->reference);
  case NODE_LITERAL: return symbol_of(exporter, node->literal.value);
  case NODE_PARAMETER: return symbol_of_parameter(exporter, node->frozen->tensor);
  case NODE_LAMBDA: return symbol_create(exporter, NULL, NULL, 0);
  case NODE_SELECTION:
    made = visit(exporter, node->selection.source);
    return made != NULL ? made->items[node->selection.index] : NULL;
  case NODE_CALL: made = visit_op(exporter, node); break;
  case NODE_STRUCT:
    made = symbol_create(exporter, NULL, NULL, node->type->count);
    for (size_t i = 0; made != NULL && i < made->count; i++)
      made->items[i] = visit(exporter, node->fields[i]);
    break;
  case NODE_BLOCK:
    for (const Local *local = node->block.locals; local < node->block.locals + node->block.count;
         local++)
      if ((made = visit(exporter, local->value)) == NULL ||
          !map_put(&exporter->variables, local->variable, made, exporter->graph.packer.error))
        return NULL;
    return visit(exporter, node->block.result);
  case NODE_INTRINSIC:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: return refuse(exporter, "a value from outside");
  }
  return packer_failed(&exporter->graph.packer) ? NULL : made;
}

static Wire__OnnxPort *write_port(Packer *packer, const char *name, const Shape *shape) {
  Wire__OnnxPort *port = new_message(packer, onnx_port);
  Wire__OnnxType *type = new_message(packer, onnx_type);
  Wire__OnnxTensorType *tensor = new_message(packer, onnx_tensor_type);
  Wire__OnnxShape *sizes = new_message(packer, onnx_shape);
  Wire__OnnxDimension **dims = packer_allocate(packer, MAX_RANK, sizeof *dims);
  for (int axis = 0; axis < shape->rank && dims != NULL &&
                     (dims[axis] = new_message(packer, onnx_dimension)) != NULL;
       axis++)
    if (shape->dims[axis] != UNKNOWN)
      dims[axis]->dim_value = shape->dims[axis];
    else if (axis == 0)
      dims[axis]->dim_param = "rows";
  if (packer_failed(packer)) return NULL;
  sizes->dim = dims;
  sizes->n_dim = shape->rank > 0 ? (size_t)shape->rank : 0;
  tensor->shape = sizes;
  tensor->elem_type = onnx_dtype_code(shape->dtype);
  type->tensor_type = tensor;
  port->type = type;
  port->name = (char *)name;
  return port;
}

/* Operands that became attributes were given names too, and readers warn of those. */
static void drop_unused(Graph *graph) {
  Map used = {0};
  for (size_t i = 0; i < graph->nodes.count; i++)
    for (size_t j = 0; j < graph->nodes.items[i]->n_input && !packer_failed(&graph->packer); j++)
      map_put(&used, graph->nodes.items[i]->input[j], graph, graph->packer.error);
  size_t kept = 0;
  for (size_t i = 0; i < graph->initializers.count; i++)
    if (map_get(&used, graph->initializers.items[i]->name) != NULL)
      graph->initializers.items[kept++] = graph->initializers.items[i];
  graph->initializers.count = kept;
  map_destroy(&used);
}

static char *pack_model(Graph *graph, const OnnxExport *model, size_t *length) {
  const Type *type = model->function->type;
  Wire__OnnxPort *ports[] = {
      write_port(&graph->packer, "x", &type->parameter->fields[1].type->shape),
      write_port(&graph->packer, model->output_name, &type->result->shape)};
  Wire__OnnxGraph body = {PROTOBUF_C_MESSAGE_INIT(&wire__onnx_graph__descriptor),
                          .n_node = graph->nodes.count,
                          .node = graph->nodes.items,
                          .name = "hansa",
                          .n_initializer = graph->initializers.count,
                          .initializer = graph->initializers.items,
                          .n_input = 1,
                          .input = &ports[0],
                          .n_output = 1,
                          .output = &ports[1]};
  Wire__OnnxOperatorSet set = {PROTOBUF_C_MESSAGE_INIT(&wire__onnx_operator_set__descriptor), "",
                               OPERATOR_SET},
                        ml_set = {PROTOBUF_C_MESSAGE_INIT(&wire__onnx_operator_set__descriptor),
                                  ONNX_ML_DOMAIN, ML_OPERATOR_SET},
                        *sets[] = {&set, &ml_set};
  Wire__OnnxEntry entry = {PROTOBUF_C_MESSAGE_INIT(&wire__onnx_entry__descriptor), "hansa_data",
                           (char *)model->description},
                  *entries = &entry;
  Wire__OnnxModel whole = {PROTOBUF_C_MESSAGE_INIT(&wire__onnx_model__descriptor),
                           IR_VERSION,
                           "hansa",
                           &body,
                           1 + graph->uses_ml_domain,
                           sets,
                           1,
                           &entries};
  return packer_finish(&graph->packer, &whole, length);
}

char *onnx_export(const OnnxExport *model, size_t *length, Error *error) {
  Exporter exporter = {.graph.packer.error = error};
  Graph *graph = &exporter.graph;
  Symbol *result = visit_call(&exporter, model->function,
                              symbol_pair(&exporter, symbol_of(&exporter, model->weights),
                                          symbol_create(&exporter, NULL, "x", 0)));
  if (result != NULL && graph_call(graph, "Identity", name_of(&exporter, result)) != NULL)
    graph->nodes.items[graph->nodes.count - 1]->output[0] = (char *)model->output_name;
  drop_unused(graph);
  char *bytes = pack_model(graph, model, length);
  memory_free((void *)graph->nodes.items);
  memory_free((void *)graph->initializers.items);
  map_destroy(&exporter.variables);
  map_destroy(&exporter.parameters);
  return bytes;
}
