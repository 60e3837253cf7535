/* `hansa export` writes a saved model as ONNX, with its scaling included, or trees for XGBoost. */
#include <string.h>

#include "base/file.h"
#include "commands/command.h"
#include "compiler/expand.h"
#include "compiler/passes.h"
#include "formats/onnx.h"
#include "runs/saved_run.h"
#include "runs/trees/to_xgboost.h"

typedef struct {
  const char *run, *output;
} ExportRequest;

static const RequestPart request_parts[] = {{&saved_run_options, offsetof(ExportRequest, run)},
                                            {&output_options, offsetof(ExportRequest, output)},
                                            {0}};

/* A category's features are already 0 or 1, so they keep a mean of 0 and a scale of 1. */
static const Term *column_vector(Compilation *compilation, const Dataset *described, bool scales) {
  Value *vector = builder_failed(&compilation->builder)
                      ? NULL
                      : value_tensor(&described->example, compilation->builder.error);
  float *next = vector != NULL ? vector->data : NULL;
  for (const Column *column = described->columns;
       next != NULL && column < described->columns + described->column_count; column++)
    for (size_t i = 0; i < column_feature_count(column); i++)
      *next++ = column->use != COLUMN_NUMBER ? (float)scales
                                             : (float)(scales ? column->scale : column->mean);
  return term_node(compilation->workspace, node_literal(&compilation->builder, vector));
}

static const Term *prepare_scaling(Compilation *compilation, const Dataset *described) {
  Workspace *workspace = compilation->workspace;
  const Term *vectors[] = {column_vector(compilation, described, false),
                           column_vector(compilation, described, true)};
  return term_call(workspace,
                   term_field(workspace, module_from_library(workspace, "serving"), "scaling"),
                   vectors, NULL, COUNT_OF(vectors));
}

/* A span is a category, or the numbers up to the next. Sets the width of them all. */
static const Term *list_spans(Compilation *compilation, const Dataset *described, int64_t *width) {
  Workspace *workspace = compilation->workspace;
  const Term **spans =
      builder_allocate(&compilation->builder, described->column_count + 1, sizeof *spans);
  size_t count = 0;
  *width = 0;
  for (size_t i = 0; spans != NULL && i < described->column_count;) {
    bool is_category = described->columns[i].use == COLUMN_CATEGORY;
    int64_t start = *width;
    do *width += (int64_t)column_feature_count(&described->columns[i++]);
    while (!is_category && i < described->column_count &&
           described->columns[i].use != COLUMN_CATEGORY);
    const Term *items[] = {term_integer(workspace, start), term_integer(workspace, *width),
                           term_bool(workspace, is_category)};
    spans[count++] = term_list(workspace, items, COUNT_OF(items));
  }
  return term_list(workspace, spans, count);
}

static const Column *find_origin(const Dataset *described) {
  for (size_t i = 0; i < described->column_count; i++)
    if (described->columns[i].origin != 0) return &described->columns[i];
  return NULL;
}

static const Term *origin_vector(Compilation *compilation, const Dataset *described) {
  Shape shape = {DTYPE_FLOAT64, 1, {(int64_t)described->column_count}};
  Value *vector = builder_failed(&compilation->builder)
                      ? NULL
                      : value_tensor(&shape, compilation->builder.error);
  for (size_t i = 0; vector != NULL && i < vector->count; i++)
    ((double *)vector->data)[i] = described->columns[i].origin;
  return term_node(compilation->workspace, node_literal(&compilation->builder, vector));
}

/* Sets the input's type. A column has an origin where float32 would lose its digits, and the least
 * loss can send a row down another branch, so the input is then float64. */
static const Term *prepare_cells(Compilation *compilation, const Dataset *described, Field *input) {
  Workspace *workspace = compilation->workspace;
  Builder *builder = &compilation->builder;
  bool has_origins = find_origin(described) != NULL;
  Shape shape = {has_origins ? DTYPE_FLOAT64 : DTYPE_FLOAT32, 2, {UNKNOWN}};
  const Term *arguments[] = {list_spans(compilation, described, &shape.dims[1]),
                             has_origins ? origin_vector(compilation, described) : NULL};
  if (builder_failed(builder) ||
      (input->type = type_tensor(builder->types, &shape, builder->error)) == NULL)
    return NULL;
  return term_call(workspace,
                   term_field(workspace, module_from_library(workspace, "tree_inputs"),
                              has_origins ? "cells_from_origins" : "cells"),
                   arguments, NULL, 1 + has_origins);
}

static bool encodes_table(const Dataset *described) {
  return strcmp(described->format, "table") == 0 &&
         described->batch.items[0].encoding == ENCODING_FEATURES;
}

static const Node *trace_served(SavedRun *run, const Dataset *described) {
  Workspace *workspace = run->compilation.workspace;
  const Field *given = run->graph->type->parameter->fields;
  Field parameters[] = {given[0], given[1]};
  const Term *serving = module_from_library(workspace, "serving"),
             *prepare = !encodes_table(described) ? term_field(workspace, serving, "unchanged")
                        : described->keeps_cells
                            ? prepare_cells(&run->compilation, described, &parameters[1])
                            : prepare_scaling(&run->compilation, described);
  const Term *parts[] = {term_node(workspace, run->graph), prepare,
                         term_node(workspace, computation_node(run->task.functions[TASK_EXPORT]))};
  const Term *served =
      term_call(workspace, term_field(workspace, serving, "served"), parts, NULL, COUNT_OF(parts));
  Builder *builder = &run->compilation.builder;
  const Node *traced = term_trace(workspace, served, parameters, COUNT_OF(parameters));
  return compile_expand(builder, pass_drop_prints(builder, traced));
}

static bool export_onnx(Job *job, SavedRun *run, const char *path, Error *error) {
  const Dataset *described = run->described;
  if (batch_columns_input_count(&described->batch) > 1 ||
      run->graph->type->parameter->fields[1].type->kind != TYPE_TENSOR) {
    error_set(error, HANSA_PROGRAM_ERROR,
              "this model has several inputs, and `hansa export` writes only one");
    return fail_hint(error, "use `hansa predict`, or the weights in model.safetensors");
  }
  OnnxExport model = {trace_served(run, described), run->predictor.model,
                      task_result_type(&run->task, TASK_EXPORT)->fields[0].name,
                      json_text(described->description, false, error)};
  Text bytes = {0};
  if (model.function == NULL || model.description == NULL ||
      (bytes.items = onnx_export(&model, &bytes.count, error)) == NULL)
    return false;
  if (described->keeps_cells && encodes_table(described) && find_origin(described) != NULL)
    job_say(job, HANSA_EVENT_NOTE,
            "The input is float64, since float32 has too few digits for the column '%s'.",
            find_origin(described)->name);
  return job_output(job, path, &bytes, error);
}

static bool run_export(Job *job, const Flags *flags, Error *error) {
  ExportRequest request = {0};
  flags_parse(flags, &request);

  if (request.output == NULL) return fail(error, HANSA_USAGE_ERROR, "export needs -o FILE");
  SavedRun run;

  bool ok = saved_run_open(&run, job, request.run, error) &&
            (file_has_suffix(request.output, ".json") ? export_to_xgboost : export_onnx)(
                job, &run, request.output, error);

  saved_run_close(&run);
  return ok;
}

const Command export_command = {{"export",
                                 "Write a run's model as ONNX, or its trees as XGBoost's .json",
                                 "hansa export runs/first -o model.onnx", COMMON("output")},
                                request_parts,
                                run_export};
