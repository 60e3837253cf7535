/* `hansa export` writes a saved model as ONNX, with its scaling included. */
#include <string.h>

#include "commands/command.h"
#include "compiler/expand.h"
#include "formats/onnx.h"
#include "runs/saved_run.h"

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

static const Node *trace_served(SavedRun *run, const Dataset *described) {
  Workspace *workspace = run->compilation.workspace;
  const Term *serving = module_from_library(workspace, "serving"),
             *prepare = term_field(workspace, serving, "unchanged");
  if (strcmp(described->format, "table") == 0 &&
      described->batch.items[0].encoding == ENCODING_FEATURES) {
    const Term *vectors[] = {column_vector(&run->compilation, described, false),
                             column_vector(&run->compilation, described, true)};
    prepare = term_call(workspace, term_field(workspace, serving, "scaling"), vectors, NULL,
                        COUNT_OF(vectors));
  }
  const Term *parts[] = {term_node(workspace, run->graph), prepare,
                         term_node(workspace, computation_node(run->task.functions[TASK_EXPORT]))};
  const Term *served =
      term_call(workspace, term_field(workspace, serving, "served"), parts, NULL, COUNT_OF(parts));
  return compile_expand(&run->compilation.builder,
                        term_trace(workspace, served, run->graph->type->parameter->fields, 2));
}

static bool export_model(Job *job, SavedRun *run, const char *path, Error *error) {
  if (batch_columns_input_count(&run->described->batch) > 1) {
    error_set(error, HANSA_PROGRAM_ERROR,
              "this model has several inputs, and `hansa export` writes only one");
    return fail_hint(error, "use `hansa predict`, or the weights in model.safetensors");
  }
  OnnxExport model = {trace_served(run, run->described), run->predictor.model,
                      task_result_type(&run->task, TASK_EXPORT)->fields[0].name,
                      json_text(run->described->description, false, error)};
  Text bytes = {0};
  return model.function != NULL && model.description != NULL &&
         (bytes.items = onnx_export(&model, &bytes.count, error)) != NULL &&
         job_output(job, path, &bytes, error);
}

static bool run_export(Job *job, const Flags *flags, Error *error) {
  ExportRequest request = {0};
  flags_parse(flags, &request);

  if (request.output == NULL) return fail(error, HANSA_USAGE_ERROR, "export needs -o FILE");
  SavedRun run;

  bool ok = saved_run_open(&run, job, request.run, error) &&
            export_model(job, &run, request.output, error);

  saved_run_close(&run);
  return ok;
}

const Command export_command = {
    {"export", "Write a run's model as ONNX", "hansa export runs/first -o model.onnx"},
    request_parts,
    run_export};
