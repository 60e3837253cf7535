/* Matches the nodes of an ONNX graph with the library's functions. */
#include <ctype.h>
#include <inttypes.h>

#include "formats/onnx/import.h"

typedef struct {
  Import *import;
  Map listed;
  Text unknown, misused;
} Matching;

static size_t parameter_place(const Term *function, const char *name) {
  const char *own;
  for (size_t i = 0; (own = term_parameter_name(function, i)) != NULL; i++)
    if (strcmp(own, name) == 0) return i;
  return SIZE_MAX;
}

static const Operator *find_operator(Import *import, const Wire__OnnxNode *node) {
  if (!onnx_is_standard_domain(node->domain) || !isupper((unsigned char)node->op_type[0]))
    return NULL;
  Operator *found = import_find(&import->operators, node->op_type);
  if (found != NULL) return found;
  const Term *modules = term_field(import->workspace, import->library, "modules");
  for (size_t i = 0; modules != NULL && i < modules->count; i++) {
    if (!term_has_field(modules->items[i], node->op_type)) continue;
    const Term *function = term_field(import->workspace, modules->items[i], node->op_type);
    if ((found = builder_allocate(import->builder, 1, sizeof *found)) == NULL) return NULL;
    *found = (Operator){function, parameter_place(function, "node"),
                        parameter_place(function, "inputs") == 0 ||
                            parameter_place(function, "images") == 0,
                        term_has_field(modules->items[i], "keeps_halves")};
    return import_put(import, &import->operators, node->op_type, found) ? found : NULL;
  }
  return NULL;
}

/* Adds a fault to a list, unless it is there. Takes the text. */
static void list_fault(Matching *matching, Text *list, Text *fault) {
  Builder *builder = matching->import->builder;
  char *text = text_finish(fault, builder->error);
  if (text != NULL && import_find(&matching->listed, text) == NULL) {
    const char *kept = arena_copy_text(builder->arena, text, strlen(text), builder->error);
    if (kept != NULL && import_put(matching->import, &matching->listed, kept, kept))
      text_add(list, "%s%s", list->count > 0 ? ", " : "", kept);
  }
  memory_free(text);
}

static void match_node(Matching *matching, const Wire__OnnxNode *node) {
  const Operator *found = find_operator(matching->import, node);
  if (builder_failed(matching->import->builder)) return;
  if (found == NULL) {
    Text fault = {0};
    bool is_standard = onnx_is_standard_domain(node->domain);
    text_add(&fault, "%s%s%s", is_standard ? "" : node->domain, is_standard ? "" : ".",
             node->op_type[0] != '\0' ? node->op_type : "one with no name");
    list_fault(matching, &matching->unknown, &fault);
    return;
  }
  if (node->n_output == 0 || (!found->is_variadic && node->n_input > found->input_count)) {
    Text fault = {0};
    text_add(&fault, "%s with %zu inputs and %zu outputs", node->op_type, node->n_input,
             node->n_output);
    list_fault(matching, &matching->misused, &fault);
  }
  for (size_t i = 0; i < node->n_attribute; i++) {
    if (parameter_place(found->function, node->attribute[i]->name) != SIZE_MAX) continue;
    Text fault = {0};
    text_add(&fault, "%s with the attribute '%s'", node->op_type, node->attribute[i]->name);
    list_fault(matching, &matching->misused, &fault);
  }
}

static void match_graph(Matching *matching, const Wire__OnnxGraph *graph) {
  for (size_t i = 0; i < graph->n_node && !builder_failed(matching->import->builder); i++) {
    const Wire__OnnxNode *node = graph->node[i];
    match_node(matching, node);
    for (size_t j = 0; j < node->n_attribute; j++)
      if (node->attribute[j]->g != NULL) match_graph(matching, node->attribute[j]->g);
  }
}

bool onnx_match_operators(Import *import) {
  Builder *builder = import->builder;
  const OnnxModel *model = &import->model;
  Matching matching = {.import = import};
  match_graph(&matching, model->graph);
  const char *unknown = matching.unknown.items, *misused = matching.misused.items;
  if (matching.listed.count > 0) {
    builder_fail(builder, "contract", "'%s' has operators that Hansa cannot train: %s%s%s",
                 model->path, unknown != NULL ? unknown : "",
                 unknown != NULL && misused != NULL ? ", " : "", misused != NULL ? misused : "");
    builder_hint(builder, "`hansa show onnx` has those that it can");
  } else if (model->opset < 1 || model->opset > ONNX_LATEST_OPSET) {
    builder_fail(builder, "contract",
                 "'%s' is in operator set %" PRId64 ", and Hansa knows 1 to %d", model->path,
                 model->opset, ONNX_LATEST_OPSET);
    builder_hint(builder, "export it with another opset_version");
  }
  map_destroy(&matching.listed);
  memory_free(matching.unknown.items);
  memory_free(matching.misused.items);
  return !builder_failed(builder);
}

const char *onnx_input_parameter(const Import *import, const Wire__OnnxNode *node, size_t input) {
  const Operator *found = import_find(&import->operators, node->op_type);
  return term_parameter_name(found->function, found->is_variadic ? 0 : input);
}
