/* `hansa export` writes a saved model as ONNX, with its scaling included. */
#include <string.h>

#include "commands/command.h"
#include "compiler/expand.h"
#include "data/description.h"
#include "formats/onnx.h"
#include "runs/saved_run.h"

/* A category's features are already 0 or 1, so they keep a mean of 0 and a scale of 1. */
static const Term *column_vector(Compilation *compilation, const Dataset *schema, bool scales) {
  Value *vector = builder_failed(&compilation->builder)
                      ? NULL
                      : value_tensor(&schema->example, compilation->builder.error);
  float *next = vector != NULL ? vector->data : NULL;
  for (const Column *column = schema->columns;
       next != NULL && column < schema->columns + schema->column_count; column++)
    for (size_t i = 0; i < column_feature_count(column); i++)
      *next++ = column->use != COLUMN_NUMBER ? (float)scales
                                             : (float)(scales ? column->scale : column->mean);
  return term_node(compilation->workspace, node_literal(&compilation->builder, vector));
}

static const Node *trace_served(SavedRun *run, const Dataset *schema) {
  Workspace *workspace = run->compilation.workspace;
  const Term *serving = module_from_library(workspace, "serving"),
             *prepare = term_field(workspace, serving, "unchanged");
  if (strcmp(schema->format, "table") == 0 && schema->task != TASK_NEXT_CHARACTER) {
    const Term *vectors[] = {column_vector(&run->compilation, schema, false),
                             column_vector(&run->compilation, schema, true)};
    prepare = term_call(workspace, term_field(workspace, serving, "scaling"), vectors, NULL,
                        COUNT_OF(vectors));
  }
  const Term *parts[] = {term_node(workspace, run->graph), prepare,
                         term_bool(workspace, schema->task == TASK_REGRESSION),
                         term_float(workspace, schema->label_mean),
                         term_float(workspace, schema->label_scale)};
  const Term *served =
      term_call(workspace, term_field(workspace, serving, "served"), parts, NULL, COUNT_OF(parts));
  return compile_expand(&run->compilation.builder,
                        term_trace(workspace, served, run->graph->type->parameter->fields, 2));
}

static bool export_model(Job *job, SavedRun *run, Dataset *schema, Error *error) {
  json_object *description = json_object_object_get(run->record, "data");
  if (!description_read(description, schema, error)) return false;
  OnnxExport model = {trace_served(run, schema), run->predictor.model,
                      schema->task == TASK_REGRESSION ? "prediction" : "probabilities",
                      json_text(description, false, error)};
  Text bytes = {0};
  return model.function != NULL && model.description != NULL &&
         (bytes.items = onnx_export(&model, &bytes.count, error)) != NULL &&
         job_output(job, &bytes, error);
}

bool run_export(Job *job, Error *error) {
  if (!option_given(job->options, OPTION_OUTPUT))
    return fail(error, HANSA_USAGE_ERROR, "export needs -o FILE");
  SavedRun run;
  Dataset schema = {0};
  bool ok = saved_run_open(&run, job, error) &&
            job_check_output(job, (Names){run.paths, RUN_FILE_COUNT}, error) &&
            export_model(job, &run, &schema, error);
  arena_destroy(&schema.arena);
  saved_run_close(&run);
  return ok;
}
