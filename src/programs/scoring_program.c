#include "programs/scoring_program.h"

#include <string.h>

#include "programs/client_type.h"
#include "programs/task.h"

/* As the library's classification does, since ranking holds every row's chances in memory. */
enum { MOST_RANKED_COLUMNS = 100 };

/* What the task predicts, and how many numbers of it a row has. See library/tasks/scoring.hansa. */
typedef struct {
  const char *kind;
  size_t columns;
} Predicted;

/* 0 unless the field has a number, or a vector of numbers, for each row. */
static size_t count_columns(const Type *predicted, const char *name) {
  size_t place = type_find_field(predicted, name);
  if (place == predicted->count) return 0;
  const Shape *shape = &predicted->fields[place].type->shape;
  if (!dtype_in(shape->dtype, DTYPES_FLOAT) || shape->rank > 2) return 0;
  return shape->rank == 2 ? (size_t)shape->dims[1] : 1;
}

/* It goes by how the label is encoded and by what the task gives, and so serves a user's task. */
static Predicted find_predicted(const ScoredModel *model) {
  const Dataset *dataset = model->dataset;
  const BatchColumns *batch = &dataset->batch;
  const BatchColumn *label = &batch->items[batch->count - 1];
  const Shape *row = &dataset->layout.fields[batch->count - 1].row;
  const Type *predicted = task_result_type(model->task, TASK_PREDICT);
  size_t labels = shape_elements(row), chances = count_columns(predicted, "probabilities"),
         numbers = count_columns(predicted, "prediction");
  if (batch->count != batch_columns_input_count(batch) + 1 || row->rank > 1 ||
      chances > MOST_RANKED_COLUMNS)
    return (Predicted){"", 0};
  if (label->encoding == ENCODING_CLASS && chances == dataset->class_count)
    return (Predicted){"classes", chances == 2 ? 1 : chances};
  if (label->encoding == ENCODING_PLAIN && label->dtype == DTYPE_BOOL && chances == labels)
    return (Predicted){"flags", chances};
  if (label->encoding != ENCODING_STANDARDISED || numbers == 0) return (Predicted){"", 0};
  int rank = predicted->fields[type_find_field(predicted, "prediction")].type->shape.rank;
  if (rank > row->rank + 1) return (Predicted){"quantiles", numbers};
  return numbers == labels ? (Predicted){"numbers", numbers} : (Predicted){"", 0};
}

bool scored_model_is_understood(const ScoredModel *model) {
  return find_predicted(model).columns > 0;
}

/* As a model takes them: the one column, or a struct of several. */
static const Term *take_inputs(void *state, Workspace *workspace, const Term *const *arguments) {
  const Dataset *dataset = state;
  size_t count = batch_columns_input_count(&dataset->batch);
  const Term *inputs[MAX_BATCH_COLUMNS] = {0};
  const char *names[MAX_BATCH_COLUMNS];
  for (size_t i = 0; i < count; i++)
    inputs[i] = term_field(workspace, arguments[0], names[i] = dataset->layout.fields[i].name);
  return count == 1 ? inputs[0] : term_struct(workspace, inputs, names, count);
}

static const Term *load_functions(const ScoredModel *model) {
  Workspace *workspace = model->compilation->workspace;
  const Dataset *dataset = model->dataset;
  Predicted predicted = find_predicted(model);
  const char *label = dataset->batch.items[dataset->batch.count - 1].name;
  const Term *items[] = {
      term_node(workspace, model->outputs),
      term_node(workspace, computation_node(model->task->functions[TASK_PREDICT])),
      term_node(workspace, computation_node(model->task->functions[TASK_MEASURE])),
      term_host(workspace, &(HostFunction){"inputs_of", (const char *[]){"batch"}, 1, take_inputs,
                                           (void *)dataset, 0}),
      task_describe_data(model->compilation, dataset),
      term_text(workspace, label, strlen(label)),
      term_text(workspace, predicted.kind, strlen(predicted.kind)),
      term_integer(workspace, (int64_t)predicted.columns),
      term_bool(workspace, strcmp(dataset->task, OWN_TASK) != 0)};
  static const char *const names[] = {"outputs", "predict", "measure", "inputs_of",       "data",
                                      "label",   "kind",    "columns", "has_library_task"};
  const Term *run = term_struct(workspace, items, names, COUNT_OF(items));
  return term_call(workspace,
                   term_field(workspace, module_from_library(workspace, "scoring"), "functions"),
                   &run, NULL, 1);
}

typedef struct {
  ScoringProgram *program;
  Compilation *compilation;
  const Term *functions;
} Tracer;

/* Gives the type of the function's result. */
static const Type *trace(const Tracer *tracer, ScoringFunction function, const Type *const *types,
                         size_t count) {
  static const char *const names[SCORING_FUNCTION_COUNT] = {"measure", "summarise_rows", "locate",
                                                            "total", "summarise_tally"};
  Workspace *workspace = tracer->compilation->workspace;
  if (builder_failed(&tracer->compilation->builder)) return NULL;
  Field parameters[4];
  for (size_t i = 0; i < count; i++) parameters[i] = (Field){.type = types[i]};
  Value *computation = tracer->program->functions[function] = compilation_computation(
      tracer->compilation,
      term_trace(workspace, term_field(workspace, tracer->functions, names[function]), parameters,
                 count));
  return computation != NULL ? computation_type(computation)->result : NULL;
}

static const Type *scalar(const Tracer *tracer, DType dtype) {
  return type_scalar(tracer->compilation->builder.types, dtype, tracer->compilation->builder.error);
}

bool scoring_program_for_rows(ScoringProgram *program, const ScoredModel *model) {
  Tracer tracer = {program, model->compilation, load_functions(model)};
  const Field *given = computation_type(model->task->functions[TASK_MEASURE])->parameter->fields;
  const Type *measured =
      trace(&tracer, SCORING_MEASURE, (const Type *[]){given[0].type, given[1].type}, 2);
  return measured != NULL && trace(&tracer, SCORING_SUMMARISE_ROWS,
                                   (const Type *[]){measured->fields[1].type->fields[1].type,
                                                    scalar(&tracer, DTYPE_BOOL)},
                                   2) != NULL;
}

const Type *scored_site_type(Types *types, const Type *batches, Error *error) {
  Field fields[] = {{.name = "least", .type = type_scalar(types, DTYPE_FLOAT64, error)},
                    {.name = "remarks",
                     .type = type_tensor(types, &(Shape){DTYPE_INT64, 1, {REMARK_COUNT}}, error)},
                    {.name = "batches", .type = batches}};
  return type_federated(types, type_struct(types, fields, COUNT_OF(fields), error),
                        &placement_clients, false, error);
}

bool scoring_program_for_sites(ScoringProgram *program, const ScoredModel *model) {
  Tracer tracer = {program, model->compilation, load_functions(model)};
  Builder *builder = &model->compilation->builder;
  const Type *weights =
                 type_federated(builder->types, model->outputs->type->parameter->fields[0].type,
                                &placement_server, true, builder->error),
             *sites = scored_site_type(builder->types,
                                       batches_type(builder->types, model->dataset, builder->error),
                                       builder->error),
             *grid = trace(&tracer, SCORING_LOCATE, (const Type *[]){weights, sites}, 2),
             *totals = trace(&tracer, SCORING_TOTAL, (const Type *[]){weights, grid, sites}, 3);
  return totals != NULL &&
         trace(&tracer, SCORING_SUMMARISE_TALLY,
               (const Type *[]){totals->member->fields[TOTAL_TALLY].type, grid->member,
                                scalar(&tracer, DTYPE_BOOL), scalar(&tracer, DTYPE_FLOAT64)},
               4) != NULL;
}

void scoring_program_destroy(ScoringProgram *program) {
  for (size_t i = 0; i < SCORING_FUNCTION_COUNT; i++) value_release(program->functions[i]);
}

TrainingProgram *scoring_rebuild(Types *types, const Parts *parts, const Dataset *dataset,
                                 ScoredModel *model, Error *error) {
  ProgramSettings settings = {.parts = parts_for_training_alone(parts)};
  settings.parts.names[PART_TASK] = dataset->task;
  settings.parts.names[PART_CLIENT_OPTIMIZER] = DEFAULT_OPTIMIZER;
  Dataset alone = *dataset;
  alone.client_count = 1;
  TrainingProgram *program = training_program_create(types, &settings, &alone, NULL, error);
  if (program != NULL)
    *model = (ScoredModel){&program->compilation, training_lambda(program, TRAINING_OUTPUTS),
                           &program->task, dataset};
  return program;
}

bool scoring_program_digest_stages(const ScoringProgram *program, Types *types, Digests *digests,
                                   Error *error) {
  return digest_stages(types, computation_node(program->functions[SCORING_LOCATE]), digests,
                       error) &&
         digest_stages(types, computation_node(program->functions[SCORING_TOTAL]), digests, error);
}
