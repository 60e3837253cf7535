/* Walks an ONNX graph each time that the model is applied, and calls the library for each node. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "formats/onnx.h"
#include "formats/onnx/model.h"

enum { MAX_INPUTS = 16, FIRST_STATISTIC = 3 };

/* Named tensors, which become a struct. */
typedef struct {
  LIST(const char *) names;
  LIST(const Term *) values;
  Map known;
} Collected;

typedef struct {
  Workspace *workspace;
  Builder *builder;
  const char *path;
  const Wire__OnnxGraph *graph;
  const OnnxExtent *extents;
  bool makes_parameters;
  const Wire__OnnxPort *input;
  const Term *operators;
  Map initializers; /* by name, to terms */
  Collected weights, statistics;
} Import;

static void *find(const Map *map, const char *name) {
  return map_get_bytes(map, name, strlen(name));
}

static bool put(Import *import, Map *map, const char *name, const void *value) {
  return value != NULL &&
         map_put_bytes(map, name, strlen(name), (void *)value, import->builder->error);
}

static bool is(const Wire__OnnxNode *node, const char *type) {
  return strcmp(node->op_type, type) == 0;
}

static const Term *integer_list(Import *import, const int64_t *integers, size_t count) {
  const Term **items = builder_allocate(import->builder, count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = term_integer(import->workspace, integers[i]);
  return term_list(import->workspace, items, count);
}

/* Takes the tensor. */
static const Node *constant_node(const Import *import, const char *name, Value *tensor) {
  if (!import->makes_parameters || tensor->count * dtype_size(tensor->dtype) < PARAMETER_FROM_BYTES)
    return node_literal(import->builder, tensor);
  FrozenTensor frozen = {name[0] != '\0' ? name : "constant", parameter_digest(tensor), tensor};
  const Node *node = node_parameter(import->builder, &frozen);
  value_release(tensor);
  return node;
}

/* Integers are sizes and axes, so they stay known when compiling. */
static const Term *tensor_term(Import *import, const Wire__OnnxTensor *message, OnnxExtent extent) {
  Value *tensor = builder_failed(import->builder)
                      ? NULL
                      : onnx_read_tensor(message, extent, import->path, import->builder->error);
  if (tensor == NULL) return NULL;
  if (tensor->dtype != DTYPE_INT64 || tensor->rank > 1)
    return term_node(import->workspace, constant_node(import, message->name, tensor));
  const Term *term = tensor->rank == 0 ? term_integer(import->workspace, value_integer(tensor, 0))
                                       : integer_list(import, tensor->data, tensor->count);
  value_release(tensor);
  return term;
}

static bool collect(Import *import, Collected *collected, const char *name, const Term *value) {
  Error *error = import->builder->error;
  return find(&collected->known, name) != NULL ||
         (put(import, &collected->known, name, value) &&
          list_push(&collected->names, name, error) && list_push(&collected->values, value, error));
}

/* PyTorch writes a group norm as an instance norm whose scale and shift are not its parameters. */
static bool is_learned(const Wire__OnnxNode *node, const char *name, const Term *value) {
  if (value == NULL || value->kind != TERM_NODE) return false;
  const Shape *shape = &value->node->type->shape;
  return shape->dtype == DTYPE_FLOAT32 && shape->rank > 0 &&
         !(is(node, "InstanceNormalization") && strchr(name, '.') == NULL);
}

static bool is_statistic(const Wire__OnnxNode *node, size_t input) {
  return input >= FIRST_STATISTIC && is(node, "BatchNormalization");
}

/* An exporter stores parameters that happen to be equal once, and copies them with Identity. */
static bool is_copy(const Import *import, const Wire__OnnxNode *node) {
  return is(node, "Identity") && node->n_input == 1 &&
         find(&import->initializers, node->input[0]) != NULL;
}

static bool sort_initializers(Import *import) {
  const Wire__OnnxGraph *graph = import->graph;
  bool ok = true;
  for (size_t i = 0; ok && i < graph->n_initializer; i++)
    ok = put(import, &import->initializers, graph->initializer[i]->name,
             tensor_term(import, graph->initializer[i], import->extents[i]));
  for (size_t i = 0; ok && i < graph->n_node; i++) {
    const Wire__OnnxNode *node = graph->node[i];
    if (is_copy(import, node))
      ok = put(import, &import->initializers, node->output[0],
               find(&import->initializers, node->input[0]));
    for (size_t j = 0; ok && j < node->n_input && !is_copy(import, node); j++) {
      const Term *value = find(&import->initializers, node->input[j]);
      if (is_learned(node, node->input[j], value))
        ok = collect(import, is_statistic(node, j) ? &import->statistics : &import->weights,
                     node->input[j], value);
    }
  }
  for (size_t i = graph->n_input; i-- > 0;)
    if (find(&import->initializers, graph->input[i]->name) == NULL) import->input = graph->input[i];
  return ok && (import->input != NULL ||
                wire_refuse(import->builder->error, "the model has no input") != NULL);
}

static bool check_operators(Import *import) {
  Text unknown = {0};
  Map listed = {0};
  for (size_t i = 0; i < import->graph->n_node && !builder_failed(import->builder); i++) {
    const Wire__OnnxNode *node = import->graph->node[i];
    if (node->n_output == 0 || node->n_input > MAX_INPUTS)
      wire_refuse(import->builder->error, "a %s node has no output, or over %d inputs",
                  node->op_type, MAX_INPUTS);
    bool standard = node->domain[0] == '\0' || strcmp(node->domain, "ai.onnx") == 0;
    if ((standard && isupper((unsigned char)node->op_type[0]) &&
         term_has_field(import->operators, node->op_type)) ||
        find(&listed, node->op_type) != NULL)
      continue;
    put(import, &listed, node->op_type, node);
    text_add(&unknown, "%s%s", unknown.count > 0 ? ", " : "", node->op_type);
  }
  if (listed.count > 0) {
    builder_fail(import->builder, "contract", "'%s' has operators that Hansa cannot train: %s",
                 import->path, unknown.items != NULL ? unknown.items : "");
    builder_hint(import->builder, "`hansa show onnx` has those that it can");
  }
  map_destroy(&listed);
  memory_free(unknown.items);
  return !builder_failed(import->builder);
}

/* ---- Applying the graph ---- */

enum { WEIGHTS, STATISTICS, INPUT, KEY, TRAINING, LINK, ARGUMENT_COUNT };

typedef struct {
  Import *import;
  const Term *const *arguments;
  Map values, statistics; /* by name, to terms */
} Application;

static const Term *attribute_term(Import *import, const Wire__OnnxAttribute *attribute) {
  switch (attribute->type) {
  case ONNX_FLOAT: return term_float(import->workspace, attribute->f);
  case ONNX_INTS: return integer_list(import, attribute->ints, attribute->n_ints);
  case ONNX_STRING: return term_text(import->workspace, attribute->s, strlen(attribute->s));
  case ONNX_TENSOR:
    if (attribute->t != NULL) return tensor_term(import, attribute->t, (OnnxExtent){0});
    break;
  case ONNX_INT: return term_integer(import->workspace, attribute->i);
  default: break;
  }
  return builder_fail(import->builder, "contract", "Hansa cannot read the attribute '%s'",
                      attribute->name);
}

/* The node's attributes, and what it may need to know of where it stands. */
static const Term *describe_node(const Application *application, size_t index) {
  enum { EXTRA = 5 };
  Import *import = application->import;
  const Wire__OnnxNode *node = import->graph->node[index];
  const Term **items = builder_allocate(import->builder, node->n_attribute + EXTRA, sizeof *items);
  const char **names = builder_allocate(import->builder, node->n_attribute + EXTRA, sizeof *names);
  if (names == NULL) return NULL;
  bool last = strcmp(node->output[0], import->graph->output[0]->name) == 0;
  memcpy((void *)names, (const char *[]){"key", "training", "index", "is_last", "link"},
         EXTRA * sizeof *names);
  memcpy((void *)items,
         (const Term *[]){application->arguments[KEY], application->arguments[TRAINING],
                          term_integer(import->workspace, (int64_t)index),
                          term_bool(import->workspace, last), application->arguments[LINK]},
         EXTRA * sizeof *items);
  for (size_t i = 0; i < node->n_attribute; i++) {
    names[EXTRA + i] = node->attribute[i]->name;
    items[EXTRA + i] = attribute_term(import, node->attribute[i]);
  }
  return term_struct(import->workspace, items, names, node->n_attribute + EXTRA);
}

static const Term *value_named(const Application *application, const char *name, bool statistic) {
  Import *import = application->import;
  if (name[0] == '\0') return term_struct(import->workspace, NULL, NULL, 0);
  if (find(statistic ? &import->statistics.known : &import->weights.known, name) != NULL)
    return term_field(import->workspace, application->arguments[statistic ? STATISTICS : WEIGHTS],
                      name);
  const Term *value = find(&application->values, name);
  if (value == NULL) value = find(&import->initializers, name);
  /* The caller can give the graph's further inputs among the weights. */
  if (value == NULL && term_has_field(application->arguments[WEIGHTS], name))
    value = term_field(import->workspace, application->arguments[WEIGHTS], name);
  return value != NULL ? value
                       : builder_fail(import->builder, "contract",
                                      "the graph uses '%s' before it has a value", name);
}

static bool apply_node(Application *application, size_t index) {
  Import *import = application->import;
  Workspace *workspace = import->workspace;
  const Wire__OnnxNode *node = import->graph->node[index];
  const Term *operands[1 + MAX_INPUTS] = {describe_node(application, index)};
  for (size_t i = 0; i < node->n_input; i++)
    operands[1 + i] = value_named(application, node->input[i], is_statistic(node, i));
  bool variadic = is(node, "Concat");
  if (variadic) operands[1] = term_list(workspace, operands + 1, node->n_input);
  const Term *result = term_call(workspace, term_field(workspace, import->operators, node->op_type),
                                 operands, NULL, variadic ? 2 : 1 + node->n_input);
  for (size_t i = FIRST_STATISTIC; is_statistic(node, i) && i < node->n_input; i++)
    put(import, &application->statistics, node->input[i],
        term_field(workspace, result, i == FIRST_STATISTIC ? "mean" : "variance"));
  if (is_statistic(node, FIRST_STATISTIC)) result = term_field(workspace, result, "output");
  return put(import, &application->values, node->output[0], result) ||
         fail_note(import->builder->error, "at the %s that makes '%s' in '%s'", node->op_type,
                   node->output[0], import->path);
}

static const Term *apply_graph(void *state, Workspace *workspace, const Term *const *arguments) {
  Import *import = state;
  Application application = {import, .arguments = arguments};
  bool ok = put(import, &application.values, import->input->name, arguments[INPUT]);
  for (size_t i = 0; ok && i < import->graph->n_node; i++)
    ok = is_copy(import, import->graph->node[i]) || apply_node(&application, i);
  size_t count = import->statistics.names.count;
  const Term **measured = builder_allocate(import->builder, count + 1, sizeof *measured);
  for (size_t i = 0; measured != NULL && i < count; i++)
    measured[i] = find(&application.statistics, import->statistics.names.items[i]);
  const Term *results[] = {value_named(&application, import->graph->output[0]->name, false),
                           term_struct(workspace, measured, import->statistics.names.items, count)};
  map_destroy(&application.values);
  map_destroy(&application.statistics);
  return term_struct(workspace, results, NULL, COUNT_OF(results));
}

/* ---- Loading ---- */

static const Term *input_sizes(Import *import) {
  const Wire__OnnxType *type = import->input->type;
  const Wire__OnnxShape *shape =
      type != NULL && type->tensor_type != NULL ? type->tensor_type->shape : NULL;
  int64_t sizes[MAX_RANK];
  if (shape == NULL || shape->n_dim < 2 || shape->n_dim > MAX_RANK)
    return wire_refuse(import->builder->error,
                       "the model's input needs an axis of rows, and sizes after it");
  for (size_t i = 1; i < shape->n_dim; i++) sizes[i - 1] = shape->dim[i]->dim_value;
  return integer_list(import, sizes, shape->n_dim - 1);
}

static void release_import(void *object) {
  Import *import = object;
  Collected *collections[] = {&import->weights, &import->statistics};
  for (size_t i = 0; i < COUNT_OF(collections); i++) {
    memory_free((void *)collections[i]->names.items);
    memory_free((void *)collections[i]->values.items);
    map_destroy(&collections[i]->known);
  }
  map_destroy(&import->initializers);
}

const Term *onnx_import(Workspace *workspace, Builder *builder, const char *path,
                        bool makes_parameters) {
  static const char *const parameters[ARGUMENT_COUNT] = {"weights", "statistics", "x",
                                                         "key",     "training",   "link"};
  Import *import = builder_allocate(builder, 1, sizeof *import);
  if (import == NULL || !arena_adopt(builder->arena, release_import, import, builder->error))
    return NULL;
  OnnxModel model;
  if (!onnx_read_model(path, builder->arena, &model, builder->error)) {
    error_add_note(builder->error, "in '%s', read as ONNX", path);
    return NULL;
  }
  *import = (Import){workspace,   builder,       model.path,
                     model.graph, model.extents, .makes_parameters = makes_parameters};
  import->operators = module_from_library(workspace, "onnx");
  if (import->operators == NULL || !check_operators(import) || !sort_initializers(import))
    return NULL;
  const Term *parts[] = {
      term_struct(workspace, import->weights.values.items, import->weights.names.items,
                  import->weights.names.count),
      term_struct(workspace, import->statistics.values.items, import->statistics.names.items,
                  import->statistics.names.count),
      input_sizes(import),
      term_host(workspace,
                &(HostFunction){"graph", parameters, ARGUMENT_COUNT, apply_graph, import, 0})};
  return term_call(workspace, term_field(workspace, import->operators, "module"), parts, NULL,
                   COUNT_OF(parts));
}
