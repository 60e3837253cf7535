/* Loads an ONNX file as a module, which onnx_model.hansa makes from the parts given here. */
#include "formats/onnx/import.h"

#include "formats/onnx.h"
#include "formats/onnx/tools.h"

/* (name, dtype, has_rank, sizes, rows_name). A size that the file leaves open is -1. */
static const Term *port_term(Import *import, const Wire__OnnxPort *port) {
  static const char *const names[] = {"name", "dtype", "has_rank", "sizes", "rows_name"};
  Workspace *workspace = import->workspace;
  const Wire__OnnxTensorType *type = port->type != NULL ? port->type->tensor_type : NULL;
  const Wire__OnnxShape *shape = type != NULL ? type->shape : NULL;
  size_t rank = shape != NULL ? shape->n_dim : 0;
  if (type == NULL || onnx_dtype(type->elem_type) == DTYPE_INVALID || rank > MAX_RANK) {
    builder_fail(import->builder, "contract", "Hansa has no type for the input '%s' of '%s'",
                 port->name, import->model.path);
    return builder_hint(import->builder,
                        "it takes tensors of bool, of integers of 8 to 64 bits "
                        "and of floats of 16 to 64, with at most %d axes",
                        MAX_RANK);
  }
  int64_t sizes[MAX_RANK];
  for (size_t i = 0; i < rank; i++)
    sizes[i] = shape->dim[i]->dim_value > 0 ? shape->dim[i]->dim_value : UNKNOWN;
  const char *rows_name = rank > 0 ? shape->dim[0]->dim_param : "";
  const Term *items[] = {term_text(workspace, port->name, strlen(port->name)),
                         term_dtype(workspace, onnx_dtype(type->elem_type)),
                         term_bool(workspace, shape != NULL),
                         onnx_integer_list(workspace, import->builder, sizes, rank),
                         term_text(workspace, rows_name, strlen(rows_name))};
  return term_struct(workspace, items, names, COUNT_OF(items));
}

/* Those that have no initializer. */
static const Term *input_ports(Import *import) {
  const Wire__OnnxGraph *graph = import->model.graph;
  const Term **ports = builder_allocate(import->builder, graph->n_input + 1, sizeof *ports);
  size_t count = 0;
  for (size_t i = 0; ports != NULL && i < graph->n_input; i++)
    if (import_find(&import->initializers, graph->input[i]->name) == NULL)
      ports[count++] = port_term(import, graph->input[i]);
  return term_list(import->workspace, ports, count);
}

static const Term *struct_of(const Import *import, const NamedTerms *terms) {
  return term_struct(import->workspace, terms->values.items, terms->names.items,
                     terms->names.count);
}

static void release_import(void *object) {
  Import *import = object;
  NamedTerms *collections[] = {&import->weights, &import->statistics};
  for (size_t i = 0; i < COUNT_OF(collections); i++) {
    memory_free((void *)collections[i]->names.items);
    memory_free((void *)collections[i]->values.items);
    map_destroy(&collections[i]->known);
  }
  map_destroy(&import->operators);
  map_destroy(&import->initializers);
  map_destroy(&import->untrained);
}

const Term *onnx_import(Workspace *workspace, Builder *builder, const char *path,
                        bool makes_parameters) {
  static const char *const names[] = {"weights", "statistics", "ports", "graph", "tools"};
  Import *import = builder_allocate(builder, 1, sizeof *import);
  if (import == NULL || !arena_adopt(builder->arena, release_import, import, builder->error))
    return NULL;
  *import = (Import){workspace, builder, .makes_parameters = makes_parameters};
  if (!onnx_read_model(path, builder->arena, &import->model, builder->error)) {
    error_add_note(builder->error, "in '%s', read as ONNX", path);
    return NULL;
  }
  import->library = module_from_library(workspace, "onnx");
  if (import->library == NULL || !onnx_match_operators(import) || !onnx_sort_initializers(import))
    return NULL;
  const Term *parts[] = {struct_of(import, &import->weights),
                         struct_of(import, &import->statistics), input_ports(import),
                         onnx_graph_function(import), onnx_model_tools(workspace, builder)};
  const Term *file = term_struct(workspace, parts, names, COUNT_OF(parts));
  return term_call(workspace, term_field(workspace, import->library, "module"), &file, NULL, 1);
}
