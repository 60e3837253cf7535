#include "runs/saved_task.h"

#include "base/file.h"
#include "data/cells/number.h"
#include "formats/protobuf.h"
#include "programs/catalog.h"

bool saved_task_record(const TaskProgram *task, json_object *record, Error *error) {
  const Type *predicted = task_result_type(task, TASK_PREDICT);
  json_object *object = json_attach(record, "predictions", json_object_new_object(), error),
              *fields = json_attach(object, "fields", json_object_new_array(), error);
  for (const Field *field = predicted->fields; field < predicted->fields + predicted->count;
       field++) {
    const Shape *shape = &field->type->shape;
    if (!json_attach_text(fields, NULL, field->name, error) ||
        (shape->rank > 2 && strcmp(field->name, "prediction") == 0 &&
         !json_attach_integers(object, "shape", shape->dims + 1, (size_t)shape->rank - 1, error)))
      return false;
  }
  return json_attach_texts(object, "names", task->output_names.items, task->output_names.count,
                           error);
}

bool saved_task_write(const RunFolder *folder, const TrainingProgram *program, Error *error) {
  String source = program->task_source;
  bool ok = (source.bytes == NULL ||
             file_replace(folder->paths[RUN_TASK], source.bytes, source.length, error)) &&
            file_make_folders(folder->paths[RUN_TASK_FOLDER], error);
  for (TaskFunction i = 0; ok && i < TASK_FUNCTION_COUNT; i++)
    ok = protobuf_write_file(folder->paths[RUN_TASK_FUNCTIONS + i],
                             program->compilation.builder.types,
                             computation_node(program->task.functions[i]), error);
  return ok;
}

static bool read_names(const json_object *list, Builder *builder, Names *names) {
  const char **texts = builder_allocate(builder, json_count(list) + 1, sizeof *texts);
  for (size_t i = 0; texts != NULL && i < json_count(list); i++)
    texts[i] = json_item(list, i) != NULL ? json_object_get_string(json_item(list, i)) : "";
  *names = (Names){texts, json_count(list)};
  return texts != NULL;
}

/* A folder of version 1 holds no task, as each was the library's. */
static bool compile_library_task(const Dataset *described, const Type *outputs,
                                 Compilation *compilation, TaskProgram *task) {
  Builder *builder = &compilation->builder;
  if (outputs->kind != TYPE_TENSOR || outputs->shape.rank < 2)
    return fail(builder->error, HANSA_DATA_ERROR, "the run's model gives no row of outputs");
  if (catalog_find("task", described->task, builder->error) == NULL) return false;
  const Node *lambdas[TASK_FUNCTION_COUNT];
  Spelling count = number_spell((double)outputs->shape.dims[1]);
  Override clusters = {"clusters", count.text, true};
  compilation->workspace = workspace_create(builder, &clusters, 1);
  const Term *module = module_from_library(compilation->workspace, described->task),
             *data = task_describe_data(compilation, described);
  return task_find_facts(compilation, module, data, &(TaskFacts){0}, &task->output_names) &&
         task_trace(compilation, module, data, outputs,
                    batch_type(builder->types, &described->layout, builder->error), lambdas) &&
         task_program_start(task, compilation, lambdas);
}

bool saved_task_read(const char *const *paths, const json_object *record, const Dataset *described,
                     const Type *outputs, Resolver resolver, Compilation *compilation,
                     TaskProgram *task) {
  const json_object *predictions = json_object_object_get(record, "predictions");
  if (predictions == NULL) return compile_library_task(described, outputs, compilation, task);
  const Node *lambdas[TASK_FUNCTION_COUNT];
  for (TaskFunction i = 0; i < TASK_FUNCTION_COUNT; i++)
    if ((lambdas[i] = protobuf_read_file(&compilation->builder, paths[RUN_TASK_FUNCTIONS + i],
                                         resolver)) == NULL)
      return false;
  return read_names(json_object_object_get(predictions, "names"), &compilation->builder,
                    &task->output_names) &&
         task_program_start(task, compilation, lambdas);
}
