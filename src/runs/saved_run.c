#include "runs/saved_run.h"

#include <string.h>
#include <unistd.h>

#include "data/description.h"
#include "formats/protobuf.h"
#include "programs/model_file.h"
#include "runs/record.h"
#include "runs/saved_parameters.h"
#include "runs/saved_task.h"

json_object *saved_run_record(const char *folder, Arena *arena, const char *paths[RUN_FILE_COUNT],
                              Error *error) {
  if (!run_paths(folder, arena, paths, error)) return NULL;
  if (access(paths[RUN_RECORD], F_OK) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is not a run folder: it has no run.json", folder);
    error_set_hint(error, "`hansa train --out DIR` makes one, and so does `hansa fit`");
    return NULL;
  }
  json_object *record = record_read(paths[RUN_RECORD], error);
  return record != NULL && arena_adopt(arena, json_release, record, error) ? record : NULL;
}

/* The state is the list of functions that the host has attached, or NULL. */
static bool find_external(void *state, Arena *arena, External *external, const Type *type,
                          Error *error) {
  (void)arena, (void)error;
  const Term *attached = state;
  for (size_t i = 0; attached != NULL && i < attached->count; i++) {
    const Node *node = attached->items[i]->kind == TERM_NODE ? attached->items[i]->node : NULL;
    if (node != NULL && node->kind == NODE_EXTERNAL && node->type == type &&
        node->external->payload.length == external->payload.length &&
        memcmp(node->external->payload.bytes, external->payload.bytes, external->payload.length) ==
            0)
      *external = *node->external;
  }
  return true;
}

static Resolver resolver_for(SavedRun *run, const Job *job, Error *error) {
  Compilation *compilation = &run->compilation;
  const Attachment *externals = attached_module(job->attachments, "externals");
  const Term *attached =
      externals != NULL ? compilation_emit(compilation, externals->emit, externals->state, NULL)
                        : NULL;
  return (Resolver){find_external, (void *)attached,
                    .parameters =
                        saved_parameters_provider(run->paths[RUN_PARAMETERS], job->attachments,
                                                  compilation->builder.arena, error)};
}

bool saved_run_open(SavedRun *run, Job *job, const char *folder, Error *error) {
  *run = (SavedRun){0};
  Types *types = job->types;

  if (!compilation_open(&run->compilation, types, NULL, 0, (Names){0}, false, error) ||
      (run->record = saved_run_record(folder, run->compilation.builder.arena, run->paths, error)) ==
          NULL)
    return false;
  if (access(run->paths[RUN_MODEL], F_OK) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has not saved a model yet", folder);
    return fail_hint(error, "carry it on with `hansa train --resume`");
  }
  if (strcmp(json_member_text(run->record, "status"), "finished") != 0)
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has not finished, so this is the last model that it saved", folder);
  Resolver resolver = resolver_for(run, job, error);
  if (error->status != HANSA_OK ||
      (run->graph =
           protobuf_read_file(&run->compilation.builder, run->paths[RUN_GRAPH], resolver)) == NULL)
    return false;
  const Type *parameter = run->graph->type->parameter, *outputs = run->graph->type->result;
  if (parameter == NULL || parameter->count != 2 ||
      !type_is_tensors(parameter, DTYPES_ORDERED | DTYPES_BOOL) ||
      !type_is_storable(parameter->fields[0].type) || !type_is_tensors(outputs, DTYPES_PLAIN))
    return fail(error, HANSA_DATA_ERROR, "'%s' is not a model's function", run->paths[RUN_GRAPH]);
  Predictor *predictor = &run->predictor;
  predictor->task = &run->task;
  return (run->described = dataset_create(NULL, error)) != NULL &&
         description_read(json_object_object_get(run->record, "data"), run->described, error) &&
         saved_task_read(run->paths, run->record, run->described, outputs, resolver,
                         &run->compilation, &run->task) &&
         (predictor->outputs = compilation_computation(&run->compilation, run->graph)) != NULL &&
         (predictor->model = model_read(run->paths[RUN_MODEL], parameter->fields[0].type,
                                        run->described, error)) != NULL &&
         (predictor->engine = engine_create(types, 1, error)) != NULL;
}

/* A table's columns are in the saved description. Other formats need their fields' names again. */
static bool is_lent(const Option *option, bool is_table) {
  const char *name = option->info.name;
  if (strcmp(name, "label") == 0 || strcmp(name, "features") == 0 || strcmp(name, "text") == 0)
    return !is_table;
  return strcmp(name, "missing") == 0 || strcmp(name, "split") == 0 ||
         group_holds(&reading_options, option);
}

bool saved_run_read_data(SavedRun *run, Job *job, const Flags *flags, bool labelled, Error *error) {
  static const RequestPart data_parts[] = {
      {&path_options, 0}, {&reading_options, 0}, {&example_options, 0}, {0}};
  bool is_table = strcmp(run->described->format, "table") == 0, ok = true;
  Flags merged = {.request = data_parts};
  const Option *option;
  for (size_t i = 0; ok && (option = option_at(data_parts, i)) != NULL; i++)
    ok = flags_copy(&merged, flags, option->info.name, error) &&
         (!is_lent(option, is_table) || record_lend_option(run->record, option, &merged, error));
  DataOptions data = {0};
  flags_parse(&merged, &data);
  job_equip_data(job, &data);
  data.may_lack_sheet = !flags_use(flags, "sheet");
  data.trained_rows = run->trained_rows;
  data.pipes = &run->pipes;
  ok = ok && (run->predictor.dataset =
                  dataset_apply(run->described->description, &data, labelled, error)) != NULL;
  flags_destroy(&merged);
  return ok;
}

void saved_run_close(SavedRun *run) {
  dataset_destroy((Dataset *)run->predictor.dataset);
  dataset_destroy(run->described);
  attachments_destroy(&run->pipes.contents);
  engine_destroy(run->predictor.engine);
  task_program_destroy(&run->task);
  value_release(run->predictor.model);
  value_release(run->predictor.outputs);
  compilation_close(&run->compilation);
}
