#include "programs/training_program.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "compiler/indices.h"
#include "formats/bundle_folder.h"
#include "ops/core.h"
#include "ops/operator.h"
#include "programs/client_type.h"
#include "programs/facts/training_facts.h"
#include "programs/model_file.h"
#include "programs/task.h"
#include "types/notation.h"

enum { DTYPES_METRIC = DTYPES_FLOAT | DTYPES_SIGNED };

typedef struct {
  TrainingProgram *program;
  const Dataset *dataset;
  const ProgramSettings *settings;
  Builder *builder;
  Workspace *workspace;
  const Node *start, *init;
  const Term *functions, *task, *data;
  const Type *key, *batches;
  Quorum quorum;
  bool confines_indices;
} Tracer;

/* A second parameter with no name is left out. */
static const Node *trace(Tracer *tracer, const char *name, Field first, Field second) {
  if (builder_failed(tracer->builder)) return NULL;
  const Term *term = term_field(tracer->workspace, tracer->functions, name);
  return term_trace(tracer->workspace, term, (Field[]){first, second}, second.name != NULL ? 2 : 1);
}

/* Gives the type of the function's result. */
static const Type *keep(Tracer *tracer, TrainingFunction function, const Node *lambda) {
  TrainingProgram *program = tracer->program;
  if (function <= TRAINING_SET_MODEL) program->process.parts[function] = lambda;
  program->functions[function] = compilation_computation(&program->compilation, lambda);
  return lambda != NULL && program->functions[function] != NULL ? lambda->type->result : NULL;
}

static Field parameter(const char *name, const Type *type) {
  return (Field){.name = name, .type = type};
}

static const Type *placed(Tracer *tracer, const Type *member, const Placement *placement) {
  return type_federated(tracer->builder->types, member, placement, placement->all_equal,
                        tracer->builder->error);
}

static bool refuse(Tracer *tracer, const char *rule, const Type *found, const char *sample) {
  builder_fail(tracer->builder, "contract", "%s, but found %s", rule, type_label(found).text);
  builder_hint(tracer->builder, "compare it with `hansa show %s`", sample);
  return false;
}

static bool are_metrics(const Type *type) {
  if (type->kind == TYPE_TENSOR) return type->shape.rank == 0;
  for (size_t i = 0; i < type->count; i++)
    if (type->fields[i].name == NULL || !are_metrics(type->fields[i].type)) return false;
  return true;
}

static bool check_outputs(Tracer *tracer, const Type *type) {
  const TaskFacts *task = &tracer->program->task_facts;
  if (task->output_rank == 0)
    return type_is_tensors(type, DTYPES_PLAIN) ||
           refuse(tracer, "a model must give tensors", type, "mlp");
  if (type->kind == TYPE_TENSOR && type->shape.dtype == DTYPE_FLOAT32 &&
      type->shape.rank == task->output_rank && type->shape.rank >= 2 &&
      type->shape.dims[0] == UNKNOWN &&
      type->shape.dims[type->shape.rank - 1] == task->output_count)
    return true;
  bool has_places = task->output_rank > 2;
  char need[100];
  snprintf(need, sizeof need, "a model must give a row of %zu float32 numbers for each %s",
           (size_t)task->output_count, has_places ? "place of a text" : "example");
  return refuse(tracer, need, type, has_places ? "lstm" : "mlp");
}

/* The model's inputs, as TRAINING_OUTPUTS takes them: the one column, or a struct of several. */
static const Type *inputs_type(Types *types, const Dataset *dataset, Error *error) {
  BatchLayout inputs = dataset->layout;
  inputs.count = batch_columns_input_count(&dataset->batch);
  const Type *type = batch_type(types, &inputs, error);
  return type != NULL && type->count == 1 ? type->fields[0].type : type;
}

static bool trace_task(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  const Node *lambdas[TASK_FUNCTION_COUNT];
  return task_trace(&program->compilation, tracer->task, tracer->data,
                    training_lambda(program, TRAINING_OUTPUTS)->type->result,
                    tracer->batches->member, lambdas) &&
         task_program_start(&program->task, &program->compilation, lambdas);
}

static bool trace_model(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  tracer->start = trace(tracer, "start", parameter("key", tracer->key), (Field){0});
  if (tracer->start == NULL) return false;
  program->model = tracer->start->type->result;
  if (!type_is_storable(program->model))
    return refuse(tracer, "a model's `init` must give numbers of fixed shapes", program->model,
                  "layers");
  const Type *outputs =
      keep(tracer, TRAINING_OUTPUTS,
           trace(tracer, "outputs", parameter("model", program->model),
                 parameter("x", inputs_type(tracer->builder->types, tracer->dataset,
                                            tracer->builder->error))));
  if (outputs == NULL || !check_outputs(tracer, outputs)) return false;
  const Type *tested = keep(
      tracer, TRAINING_TEST,
      trace(tracer, "test", parameter("model", placed(tracer, program->model, &placement_server)),
            parameter("data", placed(tracer, tracer->batches, &placement_clients))));
  program->test_metrics = tested != NULL ? tested->member : NULL;
  return tested != NULL;
}

/* Making the parts may compute tensors, which needs a scope. None of them is kept. */
static bool find_least_rows(Tracer *tracer) {
  Builder *builder = tracer->builder;
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Term *least =
      term_call(tracer->workspace, term_field(tracer->workspace, tracer->functions, "least_rows"),
                NULL, NULL, 0);
  scope_close(builder, &scope, node_struct(builder, NULL, NULL, 0));
  if (builder_failed(builder)) return false;
  if (least->kind != TERM_INTEGER || least->integer < 1)
    return builder_fail(builder, "contract",
                        "a model's `least_rows` must be a whole number above 0") != NULL;
  tracer->program->least_rows = (size_t)least->integer;
  return true;
}

static bool trace_start(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  Field model = parameter("model", program->model);
  tracer->init = trace(tracer, "init", model, parameter("key", tracer->key));
  program->memory = keep(tracer, TRAINING_MEMORY, trace(tracer, "memory", model, (Field){0}));
  if (program->memory == NULL) return false;
  const Type *state = program->state = tracer->init->type->result;
  program->model_field = type_find_field(state, "model");
  if (!type_is_storable(state) || program->model_field == state->count ||
      state->fields[program->model_field].type != program->model)
    return refuse(tracer,
                  "an algorithm's `init` must give a struct of numbers of fixed shapes, with the "
                  "model that it was given as `model`",
                  state, "fedavg");
  return (type_is_storable(program->memory) && program->memory->known) ||
         refuse(tracer, "an algorithm's `memory` must give numbers of fixed shapes",
                program->memory, "fedavg");
}

static bool check_carried(Tracer *tracer, const char *name, const Type *wanted, const Type *found) {
  if (wanted == NULL || type_accepts(wanted, found)) return wanted != NULL;
  builder_fail(tracer->builder, "contract",
               "the `%s` that a round gives must have the type that it started with\n"
               "  expected %s\n  found    %s",
               name, type_label(wanted).text, type_label(found).text);
  builder_hint(tracer->builder,
               found->kind == TYPE_STRUCT && type_contains(found, TYPE_FEDERATED)
                   ? "join its placed fields with federated_zip"
                   : "keep the same fields, in the same order and with the same dtypes");
  return false;
}

/* Gives the type of the cache. */
static const Type *trace_cache(Tracer *tracer, const Type *state, const Type *clients) {
  Field parameters[] = {parameter("state", state), parameter("clients", clients)};
  const Type *prepared =
      keep(tracer, TRAINING_PREPARE, trace(tracer, "prepare", parameters[0], parameters[1]));
  const Type *cache =
      prepared != NULL && check_carried(tracer, "state", state, prepared)
          ? keep(tracer, TRAINING_CACHE, trace(tracer, "cache", parameters[0], parameters[1]))
          : NULL;
  if (cache == NULL || (type_is_at(cache, &placement_clients) && type_varies(cache))) return cache;
  return refuse(tracer, "an algorithm's `cache` must give a value at the clients", cache, "trees"),
         NULL;
}

static bool trace_round(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  bool has_cache = term_has_field(tracer->functions, "cache");
  const Type *state = placed(tracer, program->state, &placement_server),
             *clients = placed(tracer,
                               client_type(tracer->builder->types, tracer->batches, program->memory,
                                           has_cache, tracer->builder->error),
                               &placement_clients);
  if (has_cache) clients = trace_cache(tracer, state, clients);
  const Node *round =
      trace(tracer, "round", parameter("state", state), parameter("clients", clients));
  if (round != NULL && tracer->confines_indices) round = indices_confine(tracer->builder, round);
  if (round != NULL && tracer->quorum.needed > 0)
    round = shared_noise_distribute(tracer->builder, round, tracer->dataset->client_count,
                                    tracer->quorum);
  const Type *result = keep(tracer, TRAINING_NEXT, round);
  if (result == NULL || !check_carried(tracer, "state", state, result->fields[ROUND_STATE].type) ||
      (has_cache && !check_carried(tracer, "cache", clients, result->fields[ROUND_MEMORY].type)))
    return false;
  if (program->memory->leaf_count > 0 &&
      !check_carried(tracer, "memory", placed(tracer, program->memory, &placement_clients),
                     result->fields[ROUND_MEMORY].type))
    return false;
  const Type *metrics = result->fields[ROUND_METRICS].type;
  program->metrics = metrics->member;
  return (type_is_at(metrics, &placement_server) && metrics->member->kind == TYPE_STRUCT &&
          type_is_tensors(metrics->member, DTYPES_METRIC) && are_metrics(metrics->member)) ||
         refuse(tracer, "a round's `metrics` must be a struct of named numbers at the server",
                metrics, "fedavg");
}

static bool trace_personal_test(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  if (!program->is_personal || tracer->dataset->test.ranges == NULL) return true;
  const Field *round = training_lambda(program, TRAINING_NEXT)->type->parameter->fields;
  const Type *client = type_pair(tracer->builder->types, round[1].type->member, tracer->batches,
                                 tracer->builder->error);
  return keep(tracer, TRAINING_PERSONAL_TEST,
              trace(tracer, "personal_test", round[0],
                    parameter("clients", placed(tracer, client, &placement_clients)))) != NULL;
}

/* Takes the value. NULL gives NULL. */
static const Node *constant(Tracer *tracer, Value *value, const Type *type) {
  const Node *node =
      value != NULL ? compilation_constant(&tracer->program->compilation, value, type) : NULL;
  value_release(value);
  return node;
}

static const Node *seeded_key(Tracer *tracer, const char *purpose) {
  return constant(
      tracer, key_value(random_key_for(tracer->settings->seed, purpose), tracer->builder->error),
      tracer->key);
}

/* Starts from the weights that --init names, or else from those that the seed gives. */
static const Node *build_initialize(Tracer *tracer) {
  Builder *builder = tracer->builder;
  const Type *type = tracer->program->model;
  const char *path = tracer->settings->first_weights;
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Node *model =
      path != NULL ? constant(tracer, model_read(path, type, tracer->dataset, builder->error), type)
                   : build_call(builder, tracer->start, seeded_key(tracer, "model"));
  const Node *state =
      build_call(builder, tracer->init, build_tuple(builder, model, seeded_key(tracer, "server")));
  return scope_close(builder, &scope,
                     build_intrinsic(builder, &op_federated_value_at_server, &state));
}

static bool complete_process(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  Field state = parameter("state", program->state);
  keep(tracer, TRAINING_INITIALIZE, build_initialize(tracer));
  keep(tracer, TRAINING_GET_MODEL, trace(tracer, "get_model", state, (Field){0}));
  keep(tracer, TRAINING_SET_MODEL,
       trace(tracer, "set_model", state, parameter("model", program->model)));
  program->process.kind = &learning_process;
  return bundle_check(tracer->builder, &program->process);
}

/* `entry` is the function of library/training_program.hansa that joins the parts. */
static bool start_tracer(Tracer *tracer, const char *entry, const PrivacySettings *privacy) {
  TrainingProgram *program = tracer->program;
  Builder *builder = tracer->builder = &program->compilation.builder;
  Workspace *workspace = tracer->workspace = program->compilation.workspace;
  if (privacy != NULL) tracer->quorum = privacy->quorum;
  tracer->key = key_type(builder->types, builder->error);
  tracer->batches = batches_type(builder->types, tracer->dataset, builder->error);
  const Term *chosen = parts_load(&program->compilation, &tracer->settings->parts),
             *joiner = module_from_library(workspace, "training_program");
  if (!workspace_check_overrides(workspace)) return false;
  program->task_source = module_source(term_field(workspace, chosen, "task"));
  program->is_imported = term_has_field(term_field(workspace, chosen, "model"), "fit_to_data");
  /* An index that is out of range would fail with no noise, and no one can edit such a model. */
  tracer->confines_indices = program->is_imported && tracer->dataset->is_remote &&
                             privacy != NULL && privacy->unit == UNIT_EXAMPLE;
  tracer->data = task_describe_data(&program->compilation, tracer->dataset);
  const Term *facts = training_facts(&program->compilation, tracer->settings, tracer->dataset,
                                     tracer->data, privacy);
  tracer->functions = term_call(workspace, term_field(workspace, joiner, entry),
                                (const Term *[]){chosen, facts}, NULL, 2);
  tracer->task = term_field(workspace, tracer->functions, "task");
  program->is_personal = tracer->settings->fine_tunes ||
                         term_has_field(term_field(workspace, chosen, "algorithm"), "personal");
  return task_find_facts(&program->compilation, tracer->task, tracer->data, &program->task_facts,
                         &program->task.output_names);
}

/* Goes as far as the round. */
static bool trace_training(Tracer *tracer, Types *types, const char *entry,
                           const PrivacySettings *privacy, Error *error) {
  const Parts *parts = &tracer->settings->parts;
  Task task = {0};
  bool ok =
      task_read(&task, types, parts, error) &&
      parts_open(&tracer->program->compilation, types, parts, task.defaults, task.default_count,
                 error) &&
      (batch_columns_equal(&task.batch, &tracer->dataset->batch) ||
       fail(error, HANSA_USAGE_ERROR, "the data was read for other columns than the task '%s' has",
            parts->names[PART_TASK]));
  ok = ok && start_tracer(tracer, entry, privacy);
  for (size_t i = 0; error->status == HANSA_USAGE_ERROR && i < task.default_count; i++)
    if (!task.defaults[i].optional && strstr(error->message, task.defaults[i].name) != NULL)
      error_add_note(
          error,
          "the task's `defaults` has '%s', and may hold only `model`, `algorithm` and settings",
          task.defaults[i].name);
  arena_destroy(&task.arena);
  return ok && trace_model(tracer) && find_least_rows(tracer) && trace_start(tracer) &&
         trace_round(tracer);
}

TrainingProgram *training_program_create(Types *types, const ProgramSettings *settings,
                                         const Dataset *dataset, const PrivacySettings *privacy,
                                         Error *error) {
  ProgramSettings settled = *settings;
  if (settled.parts.names[PART_TASK] == NULL)
    settled.parts.names[PART_TASK] = usual_task(dataset->label_encoding);
  Tracer tracer = {memory_allocate(1, sizeof(TrainingProgram), error), dataset,
                   .settings = &settled};
  if (tracer.program != NULL && trace_training(&tracer, types, "functions", privacy, error) &&
      trace_task(&tracer) && trace_personal_test(&tracer) && complete_process(&tracer) &&
      parameters_check_lent(&tracer.program->compilation.parameters))
    return tracer.program;
  training_program_destroy(tracer.program);
  return NULL;
}

/* Compiles the algorithm for rows of one feature and no label. */
static bool runs_without_labels(Types *types, const Parts *parts, Error *error) {
  Dataset unlabelled = {.example = {DTYPE_FLOAT32, 1, {1}}, .client_count = 1};
  ProgramSettings settings = {
      .parts = parts_for_training_alone(&(Parts){.attachments = parts->attachments})};
  const char **names = settings.parts.names;
  names[PART_ALGORITHM] = parts->names[PART_ALGORITHM];
  names[PART_TASK] = usual_task(ENCODING_NONE);
  names[PART_MODEL] = DEFAULT_MODEL;
  names[PART_CLIENT_OPTIMIZER] = DEFAULT_OPTIMIZER;
  Tracer tracer = {memory_allocate(1, sizeof(TrainingProgram), error), &unlabelled,
                   .settings = &settings};
  bool ok = tracer.program != NULL && dataset_lay_out(&unlabelled, error) &&
            trace_training(&tracer, types, "without_gradients", NULL, error);
  training_program_destroy(tracer.program);
  return ok;
}

bool algorithm_find_facts(Types *types, const Parts *parts, AlgorithmFacts *facts, Error *error) {
  Compilation compilation;
  const Term *module = parts_open(&compilation, types, parts, NULL, 0, error)
                           ? part_load(&compilation, parts, PART_ALGORITHM)
                           : NULL;
  *facts = (AlgorithmFacts){.pools = part_says(&compilation, module, "pools"),
                            .has_model = term_has_field(module, "create"),
                            .has_cache = term_has_field(module, "cache"),
                            .has_private_round = term_has_field(module, "private_round"),
                            .prefers_masks = part_says(&compilation, module, "prefers_masks")};
  compilation_close(&compilation);
  if (error->status != HANSA_OK) return false;
  facts->needs_no_labels = facts->has_model && !facts->has_cache &&
                           runs_without_labels(types, parts, &facts->why_labels);
  if (facts->why_labels.status == HANSA_NO_MEMORY) *error = facts->why_labels;
  return error->status == HANSA_OK;
}

void training_program_destroy(TrainingProgram *program) {
  if (program == NULL) return;
  for (size_t i = 0; i < TRAINING_FUNCTION_COUNT; i++) value_release(program->functions[i]);
  task_program_destroy(&program->task);
  compilation_close(&program->compilation);
  memory_free(program);
}

bool training_program_digest_stages(const TrainingProgram *program, Digests *digests,
                                    Error *error) {
  static const TrainingFunction sent[] = {TRAINING_NEXT, TRAINING_TEST, TRAINING_PERSONAL_TEST,
                                          TRAINING_PREPARE, TRAINING_CACHE};
  for (size_t i = 0; i < COUNT_OF(sent); i++)
    if (program->functions[sent[i]] != NULL &&
        !digest_stages(program->compilation.builder.types, training_lambda(program, sent[i]),
                       digests, error))
      return false;
  return true;
}

bool training_program_save_parameters(const TrainingProgram *program, const Attachments *kept,
                                      const char *folder, Error *error) {
  Value *used[TRAINING_FUNCTION_COUNT + TASK_FUNCTION_COUNT] = {0};
  for (size_t i = TRAINING_NEXT; i < TRAINING_FUNCTION_COUNT; i++) used[i] = program->functions[i];
  for (size_t i = 0; i < TASK_FUNCTION_COUNT; i++)
    used[TRAINING_FUNCTION_COUNT + i] = program->task.functions[i];
  return parameters_save(&program->compilation.parameters, used, COUNT_OF(used), kept, folder,
                         error);
}

bool training_program_save(TrainingProgram *program, const char *folder, Error *error) {
  Types *types = program->compilation.builder.types;
  char *path = file_join(folder, "test.pb", error);
  bool ok = path != NULL && file_make_folders(folder, error) &&
            parameters_save(&program->compilation.parameters, program->functions,
                            TRAINING_FUNCTION_COUNT, NULL, folder, error) &&
            bundle_save(types, &program->process, folder, error) &&
            protobuf_write_file(path, types, training_lambda(program, TRAINING_TEST), error);
  memory_free(path);
  return ok;
}
