/* Reads an ONNX graph's tensors, and tells its weights and statistics from its constants. */
#include <math.h>
#include <stdio.h>

#include "formats/onnx/import.h"

/* Takes the tensor. */
static const Node *constant_node(const Import *import, const char *name, Value *tensor) {
  if (!import->makes_parameters || tensor->count * dtype_size(tensor->dtype) < PARAMETER_FROM_BYTES)
    return node_literal(import->builder, tensor);
  FrozenTensor frozen = {name[0] != '\0' ? name : "constant", parameter_digest(tensor), tensor};
  const Node *node = node_parameter(import->builder, &frozen);
  value_release(tensor);
  return node;
}

const Term *onnx_tensor_term(Import *import, const Wire__OnnxTensor *message, OnnxExtent extent) {
  if (builder_failed(import->builder)) return NULL;
  Value *tensor = onnx_read_tensor(message, extent, import->model.path, import->builder->error);
  return tensor != NULL ? term_node(import->workspace, constant_node(import, message->name, tensor))
                        : NULL;
}

bool onnx_is_copy(const Import *import, const Wire__OnnxNode *node) {
  return node_is(node, "Identity") && node->n_input == 1 &&
         import_find(&import->initializers, node->input[0]) != NULL;
}

/* ---- What PyTorch's exporter notes ---- */

/* `sources` is a list such as ['a.weight', 'val_3']. */
static bool names_parameter(const char *sources, const char *signature) {
  for (const char *open, *close; (open = strchr(sources, '\'')) != NULL; sources = close + 1) {
    if ((close = strchr(open + 1, '\'')) == NULL) break;
    char entry[512];
    snprintf(entry, sizeof entry, "PARAMETER target=%.*s", (int)(close + 1 - open), open);
    if (strstr(signature, entry) != NULL) return true;
  }
  return false;
}

/* Buffers, and what the exporter computed from no parameter, are stored as parameters are. */
static bool mark_buffers(Import *import) {
  const Wire__OnnxGraph *graph = import->model.graph;
  const char *signature = onnx_entry(graph->metadata_props, graph->n_metadata_props,
                                     "pkg.torch.export.ExportedProgram.graph_signature");
  size_t cost = strlen(signature) / 4096;
  if (strstr(signature, "PARAMETER target='") == NULL) return true;
  for (size_t i = 0; i < graph->n_value_info; i++) {
    const Wire__OnnxPort *port = graph->value_info[i];
    if (import_find(&import->initializers, port->name) == NULL) continue;
    const char *kind = onnx_entry(port->metadata_props, port->n_metadata_props,
                                  "pkg.torch.export.graph_signature.InputSpec.kind");
    const char *sources = onnx_entry(port->metadata_props, port->n_metadata_props,
                                     "pkg.onnxscript.optimizer.folded_from");
    if (!builder_spend(import->builder, cost * (strlen(sources) / 64))) return false;
    bool is_buffer = kind[0] != '\0' ? strcmp(kind, "PARAMETER") != 0
                                     : sources[0] != '\0' && !names_parameter(sources, signature);
    if (is_buffer && !import_put(import, &import->untrained, port->name, port)) return false;
  }
  return true;
}

/* ---- Sorting ---- */

/* Floats from which a size is computed must be known when compiling. */
static bool decides_sizes(const char *parameter) {
  static const char *const names[] = {"target", "scales", "roi",  "first",
                                      "limit",  "delta",  "depth"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (strcmp(parameter, names[i]) == 0) return true;
  return false;
}

static bool mark_settings(Import *import, const Wire__OnnxGraph *graph, Map *settings) {
  for (size_t i = graph->n_node; i-- > 0;) {
    const Wire__OnnxNode *node = graph->node[i];
    bool makes_setting = false;
    for (size_t j = 0; j < node->n_output; j++)
      makes_setting |= node->output[j][0] != '\0' && import_find(settings, node->output[j]) != NULL;
    for (size_t j = 0; j < node->n_input; j++) {
      const char *parameter = onnx_input_parameter(import, node, j);
      bool is_setting =
          makes_setting ? strstr(parameter, "like") == NULL : decides_sizes(parameter);
      if (is_setting && !import_put(import, settings, node->input[j], node)) return false;
    }
    for (size_t j = 0; j < node->n_attribute; j++)
      if (node->attribute[j]->g != NULL && !mark_settings(import, node->attribute[j]->g, settings))
        return false;
  }
  return true;
}

static bool is_finite(const Node *node) {
  const Value *tensor = node->kind == NODE_LITERAL ? node->literal.value : node->frozen->tensor;
  for (size_t i = 0; i < tensor->count; i++)
    if (!isfinite(((const float *)tensor->data)[i])) return false;
  return true;
}

/* PyTorch writes a group norm as an instance norm whose scale and shift are not its parameters.
 * A tensor with an infinity is a mask. */
static bool is_learned(const Wire__OnnxNode *node, const char *name, const Term *value) {
  if (value == NULL || value->kind != TERM_NODE) return false;
  const Shape *shape = &value->node->type->shape;
  return shape->dtype == DTYPE_FLOAT32 && shape->rank > 0 &&
         !(node_is(node, "InstanceNormalization") && strchr(name, '.') == NULL) &&
         is_finite(value->node);
}

static bool collect_input(Import *import, const Wire__OnnxNode *node, size_t input) {
  Error *error = import->builder->error;
  const char *name = node->input[input];
  NamedTerms *terms = onnx_is_statistic(node, input) ? &import->statistics : &import->weights;
  const Term *value = import_find(&import->initializers, name);
  if (import_find(&terms->known, name) != NULL || !is_learned(node, name, value)) return true;
  return import_put(import, &terms->known, name, value) && list_push(&terms->names, name, error) &&
         list_push(&terms->values, value, error);
}

static bool collect_graph(Import *import, const Wire__OnnxGraph *graph, const Map *settings) {
  bool ok = true;
  for (size_t i = 0; ok && i < graph->n_node; i++) {
    const Wire__OnnxNode *node = graph->node[i];
    if (graph == import->model.graph && onnx_is_copy(import, node)) {
      ok = import_put(import, &import->initializers, node->output[0],
                      import_find(&import->initializers, node->input[0]));
      continue;
    }
    for (size_t j = 0; ok && j < node->n_input; j++)
      ok = import_find(settings, node->input[j]) != NULL || collect_input(import, node, j);
    for (size_t j = 0; ok && j < node->n_attribute; j++)
      ok = node->attribute[j]->g == NULL || collect_graph(import, node->attribute[j]->g, settings);
  }
  return ok;
}

bool onnx_sort_initializers(Import *import) {
  const Wire__OnnxGraph *graph = import->model.graph;
  bool ok = true;
  for (size_t i = 0; ok && i < graph->n_initializer; i++)
    ok = import_put(import, &import->initializers, graph->initializer[i]->name,
                    onnx_tensor_term(import, graph->initializer[i], import->model.extents[i]));
  Map settings = {0};
  ok = ok && mark_buffers(import) && mark_settings(import, graph, &settings) &&
       collect_graph(import, graph, &settings);
  map_destroy(&settings);
  return ok;
}
