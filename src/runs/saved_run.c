#include "runs/saved_run.h"

#include <string.h>
#include <unistd.h>

#include "formats/protobuf.h"
#include "programs/model_file.h"
#include "runs/record.h"
#include "runs/saved_parameters.h"

json_object *saved_run_record(const char *folder, Arena *arena, const char *paths[RUN_FILE_COUNT],
                              Error *error) {
  if (!run_paths(folder, arena, paths, error)) return NULL;
  if (access(paths[RUN_RECORD], F_OK) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is not a run folder: it has no run.json", folder);
    error_set_hint(error, "`hansa train --out DIR` makes one");
    return NULL;
  }
  json_object *record = record_read(paths[RUN_RECORD], error);
  return record != NULL && arena_adopt(arena, json_release, record, error) ? record : NULL;
}

bool saved_run_open(SavedRun *run, Job *job, Error *error) {
  *run = (SavedRun){0};
  const char *folder = option_text(job->options, OPTION_SAVED_RUN);
  if (!compilation_open(&run->compilation, job->types, NULL, 0, (Names){0}, false, error) ||
      (run->record = saved_run_record(folder, run->compilation.builder.arena, run->paths, error)) ==
          NULL)
    return false;
  if (access(run->paths[RUN_MODEL], F_OK) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has not saved a model yet", folder);
    return fail_hint(error, "carry it on with `hansa train --resume`");
  }
  const ParameterProvider *parameters = saved_parameters_provider(
      run->paths[RUN_PARAMETERS], job->options->attachments, run->compilation.builder.arena, error);
  if (parameters == NULL ||
      (run->graph = protobuf_read_file(&run->compilation.builder, run->paths[RUN_GRAPH],
                                       parameters)) == NULL)
    return false;
  const Type *parameter = run->graph->type->parameter;
  if (parameter == NULL || parameter->count != 2 ||
      !type_is_tensors(parameter, DTYPES_ORDERED | DTYPES_BOOL) ||
      !parameter->fields[0].type->known)
    return fail(error, HANSA_DATA_ERROR, "'%s' is not a model's function", run->paths[RUN_GRAPH]);
  Predictor *predictor = &run->predictor;
  return (predictor->outputs = compilation_computation(&run->compilation, run->graph)) != NULL &&
         (predictor->model = model_read(run->paths[RUN_MODEL], parameter->fields[0].type, error)) !=
             NULL &&
         (predictor->engine = engine_create(job->types, 1, error)) != NULL;
}

/* A table's columns are in the saved description. Other formats need their fields' names again. */
static bool is_lent(OptionId id, bool table) {
  if (id == OPTION_LABEL || id == OPTION_FEATURES || id == OPTION_TEXT) return !table;
  return id == OPTION_MISSING || id == OPTION_SPLIT || option_in(id, GROUP_DATA);
}

bool saved_run_read_data(SavedRun *run, Job *job, bool labelled, Error *error) {
  json_object *description = json_object_object_get(run->record, "data");
  bool table = strcmp(json_member_text(description, "format"), "table") == 0;
  Options options;
  bool ok = options_copy(&options, job->options, error);
  options.groups |= GROUP_EXAMPLES;
  for (OptionId id = 0; ok && id < OPTION_COUNT; id++)
    ok = !is_lent(id, table) || record_lend_option(run->record, id, &options, error);
  DataOptions request = job_data_options(job, &options);
  ok = ok &&
       (run->predictor.dataset = dataset_apply(description, &request, labelled, error)) != NULL;
  options_destroy(&options);
  return ok;
}

void saved_run_close(SavedRun *run) {
  dataset_destroy((Dataset *)run->predictor.dataset);
  engine_destroy(run->predictor.engine);
  value_release(run->predictor.model);
  value_release(run->predictor.outputs);
  compilation_close(&run->compilation);
}
