/* Walks an ONNX graph each time that the model is applied, and calls the library for each node. */
#include "formats/onnx/import.h"
#include "formats/onnx/tools.h"
#include "ops/tensor.h"

enum { INPUTS, WEIGHTS, STATISTICS, SETTING, ARGUMENT_COUNT };

/* One application of the whole model. */
typedef struct {
  Import *import;
  const Term *const *arguments;
  const Term *tools, *plain, *nothing;
  Probe probe;
  int64_t node_count;
  Map statistics; /* by name, to the terms that nodes have measured */
  Map logits;     /* by name, to what a value would be without a last sigmoid or softmax */
} Application;

/* The main graph, or one call of a node's own graph. */
typedef struct Walk {
  Application *application;
  const struct Walk *outer;
  const Wire__OnnxGraph *graph;
  Map values;  /* by name, to terms */
  Map origins; /* by name, to what the value's operator says of how it was made */
} Walk;

static void release_walk(Walk *walk) {
  map_destroy(&walk->values);
  map_destroy(&walk->origins);
}

/* ---- Values ---- */

static const Term *value_named(const Walk *walk, const char *name, bool is_statistic) {
  const Application *application = walk->application;
  Import *import = application->import;
  const Term *value = is_statistic ? import_find(&application->statistics, name) : NULL;
  for (; value == NULL && walk != NULL; walk = walk->outer)
    value = import_find(&walk->values, name);
  if (value != NULL) return value;
  if (is_statistic && import_find(&import->statistics.known, name) != NULL)
    return term_field(import->workspace, application->arguments[STATISTICS], name);
  const Term *weights = application->arguments[WEIGHTS];
  if (import_find(&import->weights.known, name) != NULL &&
      import_find(&import->untrained, name) == NULL)
    return term_field(import->workspace, weights, name);
  if ((value = import_find(&import->initializers, name)) != NULL) return value;
  /* The caller can give the graph's further inputs among the weights. */
  if (term_has_field(weights, name)) return term_field(import->workspace, weights, name);
  return builder_fail(import->builder, "contract", "the graph uses '%s' before it has a value",
                      name);
}

static bool is_wrapped(const Term *value) { return term_has_field(value, "pixels"); }

static const Term *plain(const Application *application, const Term *value) {
  if (!is_wrapped(value)) return value;
  return term_call(application->import->workspace, application->plain, &value, NULL, 1);
}

/* The tensor that a value is or wraps, or NULL. */
static const Node *tensor_in(const Term *value) {
  if (is_wrapped(value) && value->kind == TERM_STRUCT) value = value->items[0];
  bool is_tensor =
      value != NULL && value->kind == TERM_NODE && value->node->type->kind == TYPE_TENSOR;
  return is_tensor ? value->node : NULL;
}

static DType dtype_of(const Term *value) {
  return tensor_in(value) != NULL ? tensor_in(value)->type->shape.dtype : DTYPE_INVALID;
}

static const Term *converted(const Application *application, const Term *value, DType dtype) {
  Import *import = application->import;
  const Node *node = term_to_node(import->workspace, plain(application, value));
  return term_node(import->workspace, build_cast(import->builder, node, dtype));
}

static bool has_rows(const Term *value) {
  return tensor_in(value) != NULL && !tensor_in(value)->type->known;
}

/* ---- Attributes ---- */

static const Term *walk_graph(Walk *walk);

/* A node's graph, as a function from a list of inputs to a list of outputs. */
static const Term *emit_subgraph(void *state, Workspace *workspace, const Term *const *arguments) {
  Walk walk = *(const Walk *)state;
  Import *import = walk.application->import;
  const Wire__OnnxGraph *graph = walk.graph;
  if (arguments[0]->count != graph->n_input)
    return builder_fail(import->builder, "contract", "its graph takes %zu inputs, but is given %zu",
                        graph->n_input, arguments[0]->count);
  for (size_t i = 0; i < graph->n_initializer; i++)
    import_put(import, &walk.values, graph->initializer[i]->name,
               onnx_tensor_term(import, graph->initializer[i], (OnnxExtent){0}));
  for (size_t i = 0; i < graph->n_input; i++)
    import_put(import, &walk.values, graph->input[i]->name, arguments[0]->items[i]);
  const Term *outputs = walk_graph(&walk);
  release_walk(&walk);
  return outputs != NULL ? term_list(workspace, outputs->items, outputs->count) : NULL;
}

static const Term *subgraph_term(const Walk *outer, const Wire__OnnxGraph *graph) {
  static const char *const parameters[] = {"inputs"};
  Import *import = outer->application->import;
  Walk *walk = builder_allocate(import->builder, 1, sizeof *walk);
  if (walk == NULL) return NULL;
  *walk = (Walk){outer->application, outer, .graph = graph};
  return term_host(import->workspace,
                   &(HostFunction){"graph", parameters, 1, emit_subgraph, walk, 0});
}

static const Term *list_attribute(Import *import, const Wire__OnnxAttribute *attribute) {
  bool is_text = attribute->type == ONNX_STRINGS;
  size_t count = is_text ? attribute->n_strings : attribute->n_floats;
  const Term **items = builder_allocate(import->builder, count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = is_text ? term_text(import->workspace, (const char *)attribute->strings[i].data,
                                   attribute->strings[i].len)
                       : term_float(import->workspace, attribute->floats[i]);
  return term_list(import->workspace, items, count);
}

static const Term *attribute_term(const Walk *walk, const Wire__OnnxAttribute *attribute) {
  Import *import = walk->application->import;
  switch (attribute->type) {
  case ONNX_FLOAT: return term_float(import->workspace, attribute->f);
  case ONNX_INT: return term_integer(import->workspace, attribute->i);
  case ONNX_STRING: return term_text(import->workspace, attribute->s, strlen(attribute->s));
  case ONNX_INTS:
    return onnx_integer_list(import->workspace, import->builder, attribute->ints,
                             attribute->n_ints);
  case ONNX_FLOATS:
  case ONNX_STRINGS: return list_attribute(import, attribute);
  case ONNX_TENSOR:
    if (attribute->t != NULL) return onnx_tensor_term(import, attribute->t, (OnnxExtent){0});
    break;
  case ONNX_GRAPH:
    /* The function borrows the walk, so only operators that call it at once may have it. */
    if (attribute->g != NULL &&
        (strcmp(attribute->name, "body") == 0 || strstr(attribute->name, "_branch") != NULL))
      return subgraph_term(walk, attribute->g);
    break;
  default: break;
  }
  return builder_fail(import->builder, "contract", "Hansa cannot read the attribute '%s'",
                      attribute->name);
}

/* ---- Nodes ---- */

static const Term *input_dtypes(Import *import, const Term *const *inputs, size_t count) {
  const Term **dtypes = builder_allocate(import->builder, count + 1, sizeof *dtypes);
  for (size_t i = 0; dtypes != NULL && i < count; i++)
    dtypes[i] = dtype_of(inputs[i]) != DTYPE_INVALID
                    ? term_dtype(import->workspace, dtype_of(inputs[i]))
                    : term_struct(import->workspace, NULL, NULL, 0);
  return term_list(import->workspace, dtypes, count);
}

/* PyTorch's default exporter writes every batch norm in inference mode, and notes the true one. */
static bool was_training(const Wire__OnnxNode *node) {
  const char *traced =
      onnx_entry(node->metadata_props, node->n_metadata_props, "pkg.torch.onnx.fx_node");
  return strstr(traced, "target=torch.ops.aten._native_batch_norm_legit_functional") != NULL;
}

/* What an operator may need to know of where it stands. onnx.hansa describes the fields. */
static const Term *describe_node(const Walk *walk, const Wire__OnnxNode *node, const Term *dtypes) {
  static const char *const names[] = {"setting", "tools",  "opset",  "index",
                                      "outputs", "dtypes", "origin", "was_training"};
  const Application *application = walk->application;
  Workspace *workspace = application->import->workspace;
  size_t outputs = node->n_output;
  while (outputs > 1 && node->output[outputs - 1][0] == '\0') outputs--;
  const Term *origin = node->n_input > 0 ? import_find(&walk->origins, node->input[0]) : NULL;
  const Term *items[] = {application->arguments[SETTING],
                         application->tools,
                         term_integer(workspace, application->import->model.opset),
                         term_integer(workspace, application->node_count),
                         term_integer(workspace, (int64_t)outputs),
                         dtypes,
                         origin != NULL ? origin : application->nothing,
                         term_bool(workspace, was_training(node))};
  return term_struct(workspace, items, names, COUNT_OF(items));
}

/* Operators compute floats of 16 bits as float32. Gives the dtype to go back to, if there is one.
 */
static DType widen(const Application *application, const Term **inputs, size_t count) {
  DType first = DTYPE_INVALID;
  for (size_t i = 0; i < count; i++) {
    DType own = dtype_of(inputs[i]);
    if (first == DTYPE_INVALID && dtype_in(own, DTYPES_INEXACT)) first = own;
    if (dtype_in(own, DTYPES_HALF)) inputs[i] = converted(application, inputs[i], DTYPE_FLOAT32);
  }
  return dtype_in(first, DTYPES_HALF) ? first : DTYPE_INVALID;
}

/* An input that is left out is NULL. */
static const Term *call_operator(const Walk *walk, const Wire__OnnxNode *node,
                                 const Term *const *inputs, DType *narrow) {
  const Application *application = walk->application;
  Import *import = application->import;
  const Operator *found = import_find(&import->operators, node->op_type);
  size_t count = node->n_input, most = count + node->n_attribute + 2;
  const Term **items = builder_allocate(import->builder, most, sizeof *items);
  const char **names = builder_allocate(import->builder, most, sizeof *names);
  if (names == NULL) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (found->is_variadic && inputs[i] == NULL)
      return builder_fail(import->builder, "contract", "none of its inputs may be left out");
    bool is_image = strstr(onnx_input_parameter(import, node, i), "image") != NULL;
    items[i] = is_image ? inputs[i] : plain(application, inputs[i]);
  }
  *narrow = found->keeps_halves ? DTYPE_INVALID : widen(application, items, count);
  if (found->is_variadic) items[0] = term_list(import->workspace, items, count), count = 1;
  names[count] = "node";
  items[count++] =
      describe_node(walk, node,
                    *narrow != DTYPE_INVALID ? input_dtypes(import, inputs, node->n_input)
                                             : application->nothing);
  for (size_t i = 0; i < node->n_attribute; i++, count++) {
    names[count] = node->attribute[i]->name;
    items[count] = attribute_term(walk, node->attribute[i]);
  }
  return term_call(import->workspace, found->function, items, names, count);
}

/* A file for one row says nothing of how rows mix, so each output must keep them apart. */
static bool check_rows_apart(const Application *application, const Wire__OnnxNode *node,
                             const Term *const *inputs, const Term *output) {
  Import *import = application->import;
  bool reads_rows = false;
  for (size_t i = 0; application->probe.rows[0] == 1 && i < node->n_input; i++)
    reads_rows |= has_rows(inputs[i]) && !strstr(onnx_input_parameter(import, node, i), "like");
  if (!reads_rows ||
      (has_rows(output) && probe_size_before_rows(&application->probe, tensor_in(output)) > 0))
    return true;
  builder_fail(import->builder, "shape", "this would mix the rows of a batch");
  return false;
}

static bool keep_outputs(Walk *walk, const Wire__OnnxNode *node, const Term *const *inputs,
                         const Term *result, DType narrow) {
  Application *application = walk->application;
  Import *import = application->import;
  const Term *list = term_has_field(result, "outputs")
                         ? term_field(import->workspace, result, "outputs")
                         : term_list(import->workspace, &result, 1);
  for (size_t i = 0; !builder_failed(import->builder) && i < node->n_output; i++) {
    if (node->output[i][0] == '\0') continue;
    if (i >= list->count)
      return builder_fail(import->builder, "contract", "Hansa cannot give its output '%s'",
                          node->output[i]) != NULL;
    const Term *output = list->items[i];
    /* () is an output that the operator leaves without a value. */
    if (output->kind == TERM_STRUCT && output->count == 0) continue;
    if (term_has_field(output, "typed"))
      output = term_field(import->workspace, output, "typed");
    else if (narrow != DTYPE_INVALID && dtype_of(output) == DTYPE_FLOAT32)
      output = converted(application, output, narrow);
    if (probe_advance(&application->probe) && check_rows_apart(application, node, inputs, output))
      import_put(import, &walk->values, node->output[i], output);
  }
  if (term_has_field(result, "origin"))
    import_put(import, &walk->origins, node->output[0],
               term_field(import->workspace, result, "origin"));
  return !builder_failed(import->builder);
}

static bool keep_statistics(const Walk *walk, const Wire__OnnxNode *node, const Term *result) {
  Import *import = walk->application->import;
  if (!term_has_field(result, "statistics")) return true;
  if (walk->outer != NULL)
    return builder_fail(import->builder, "contract",
                        "Hansa cannot train a batch norm inside a branch or a loop") != NULL;
  const Term *measured = term_field(import->workspace, result, "statistics");
  for (size_t i = 0; measured != NULL && i < measured->count; i++)
    import_put(import, &walk->application->statistics, node->input[ONNX_FIRST_STATISTIC + i],
               measured->items[i]);
  return !builder_failed(import->builder);
}

/* Whether the node only rearranges numbers, so that a sigmoid before it could as well come after.
 */
static bool rearranges(const Wire__OnnxNode *node) {
  static const char *const types[] = {"Identity",  "Reshape",   "Flatten", "Squeeze",
                                      "Unsqueeze", "Transpose", "Cast",    "CastLike",
                                      "Gather",    "Slice",     "Concat",  "Expand"};
  for (size_t i = 0; i < COUNT_OF(types); i++)
    if (node_is(node, types[i])) return true;
  return false;
}

/* Keeps (value, classes) for a node's output, if it is a sigmoid or a softmax, rearranged. */
static bool keep_logits(const Walk *walk, const Wire__OnnxNode *node, const Term **inputs,
                        const Term *result) {
  static const char *const names[] = {"value", "classes"};
  Application *application = walk->application;
  Import *import = application->import;
  if (term_has_field(result, "logits"))
    return import_put(import, &application->logits, node->output[0],
                      term_field(import->workspace, result, "logits"));
  if (!rearranges(node) || node->n_input == 0) return true;
  const Term *classes = NULL;
  for (size_t i = 0; i < (node_is(node, "Concat") ? node->n_input : 1); i++) {
    const Term *logits = import_find(&application->logits, node->input[i]);
    if (logits == NULL || (classes != NULL && classes->integer != logits->items[1]->integer))
      return true;
    inputs[i] = logits->items[0];
    classes = logits->items[1];
  }
  const Term *value = call_operator(walk, node, inputs, &(DType){DTYPE_INVALID});
  if (!dtype_in(dtype_of(value), DTYPES_INEXACT)) return value != NULL;
  return import_put(import, &application->logits, node->output[0],
                    term_struct(import->workspace, (const Term *[]){value, classes}, names, 2));
}

static bool apply_node(Walk *walk, const Wire__OnnxNode *node) {
  Import *import = walk->application->import;
  const Term **inputs = builder_allocate(import->builder, node->n_input + 1, sizeof *inputs);
  for (size_t i = 0; inputs != NULL && i < node->n_input; i++)
    if (node->input[i][0] != '\0')
      inputs[i] = value_named(walk, node->input[i], onnx_is_statistic(node, i));
  DType narrow = DTYPE_INVALID;
  const Term *result = inputs != NULL ? call_operator(walk, node, inputs, &narrow) : NULL;
  bool ok = result != NULL && keep_outputs(walk, node, inputs, result, narrow) &&
            keep_statistics(walk, node, result) &&
            (walk->outer != NULL || keep_logits(walk, node, inputs, result));
  return ok || fail_note(import->builder->error, "at the %s that makes '%s' in '%s'", node->op_type,
                         node->output[0], import->model.path);
}

/* The library's checks take more steps than the operations that they lead to, so a file has a
 * second MAX_BUILD_STEPS of its own. */
static void spend_allowance(Import *import, size_t steps) {
  size_t left = MAX_BUILD_STEPS - import->steps, moved = steps < left ? steps : left;
  import->steps += moved;
  import->builder->steps -= moved;
}

/* Gives a struct of the graph's outputs. */
static const Term *walk_graph(Walk *walk) {
  Application *application = walk->application;
  Import *import = application->import;
  const Wire__OnnxGraph *graph = walk->graph;
  for (size_t i = 0; !builder_failed(import->builder) && i < graph->n_node; i++) {
    size_t steps = import->builder->steps;
    if (walk->outer != NULL || !onnx_is_copy(import, graph->node[i]))
      apply_node(walk, graph->node[i]);
    application->node_count++;
    if (walk->outer == NULL) spend_allowance(import, import->builder->steps - steps);
  }
  const Term **items = builder_allocate(import->builder, graph->n_output + 1, sizeof *items);
  const char **names = builder_allocate(import->builder, graph->n_output + 1, sizeof *names);
  for (size_t i = 0; names != NULL && i < graph->n_output; i++) {
    names[i] = graph->output[i]->name;
    items[i] = plain(application, value_named(walk, names[i], false));
  }
  return term_struct(import->workspace, items, names, graph->n_output);
}

/* ---- The whole model ---- */

/* Each input is (name, value, is_batch). */
static void bind_inputs(Walk *walk, const Term *inputs) {
  Import *import = walk->application->import;
  for (size_t i = 0; i < inputs->count; i++) {
    const Term *const *parts = inputs->items[i]->items;
    import_put(import, &walk->values, parts[0]->text, parts[1]);
    if (parts[2]->truth && has_rows(parts[1]) &&
        tensor_in(parts[1])->type->shape.dims[0] == UNKNOWN)
      probe_add_batch(&walk->application->probe, tensor_in(parts[1]));
  }
}

static const Term *measured_statistics(const Walk *walk) {
  Import *import = walk->application->import;
  const NamedTerms *statistics = &import->statistics;
  size_t count = statistics->names.count;
  const Term **items = builder_allocate(import->builder, count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = value_named(walk, statistics->names.items[i], true);
  return term_struct(import->workspace, items, statistics->names.items, count);
}

static const Term *emit_graph(void *state, Workspace *workspace, const Term *const *arguments) {
  static const char *const names[] = {"outputs", "statistics", "logits", "first_size"};
  Import *import = state;
  const Term *counts = term_field(workspace, arguments[SETTING], "probed_rows");
  if (counts == NULL) return NULL;
  Application application = {
      import, arguments, .plain = term_field(workspace, import->library, "plain"),
      .probe = probe_start(import->builder, counts->items[0]->integer, counts->items[1]->integer)};
  application.tools = onnx_operator_tools(workspace, &application.probe);
  application.nothing = term_struct(workspace, NULL, NULL, 0);
  Walk walk = {&application, .graph = import->model.graph};
  bind_inputs(&walk, arguments[INPUTS]);
  const Term *outputs = walk_graph(&walk), *statistics = measured_statistics(&walk);
  const Term *logits = import_find(&application.logits, walk.graph->output[0]->name);
  if (logits == NULL) logits = application.nothing;
  const Node *first = outputs != NULL ? tensor_in(outputs->items[0]) : NULL;
  int64_t first_size = first != NULL ? probe_shape(&application.probe, first, 0).dims[0] : 0;
  const Term *results[] = {outputs, statistics, logits, term_integer(workspace, first_size)};
  release_walk(&walk);
  map_destroy(&application.statistics);
  map_destroy(&application.logits);
  probe_destroy(&application.probe);
  return term_struct(workspace, results, names, COUNT_OF(names));
}

const Term *onnx_graph_function(Import *import) {
  static const char *const parameters[] = {"inputs", "weights", "statistics", "setting"};
  return term_host(import->workspace,
                   &(HostFunction){"graph", parameters, ARGUMENT_COUNT, emit_graph, import, 0});
}
