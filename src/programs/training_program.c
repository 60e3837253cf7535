#include "programs/training_program.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "clients/clients.h"
#include "formats/bundle_folder.h"
#include "ops/core.h"
#include "ops/operator.h"
#include "programs/model_file.h"
#include "programs/parts.h"
#include "types/notation.h"

enum {
  DTYPES_STORABLE = DTYPES_ORDERED | DTYPES_BOOL,
  DTYPES_METRIC = DTYPES_FLOAT | DTYPES_SIGNED
};

typedef struct {
  TrainingProgram *program;
  const Dataset *dataset;
  const Options *options;
  Builder *builder;
  Workspace *workspace;
  const Node *start, *init;
  const Term *functions;
  const Type *key, *batches;
} Tracer;

static const Term *describe_privacy(Workspace *workspace, const PrivacySettings *privacy) {
  const char *unit = privacy == NULL ? "" : privacy->unit == UNIT_CLIENT ? "client" : "example";
  PrivacySettings given = privacy != NULL ? *privacy : (PrivacySettings){0};
  const Term *items[] = {
      term_text(workspace, unit, strlen(unit)), term_float(workspace, given.multiplier),
      term_float(workspace, given.clip),        term_float(workspace, given.denominator),
      term_float(workspace, given.rate),        term_integer(workspace, (int64_t)given.steps)};
  return term_struct(workspace, items,
                     (const char *[]){"unit", "multiplier", "clip", "denominator", "rate", "steps"},
                     COUNT_OF(items));
}

static const Term *describe_data(Workspace *workspace, const Dataset *dataset,
                                 const Options *options, const PrivacySettings *privacy) {
  const Term *sizes[MAX_RANK];
  for (int axis = 0; axis < dataset->example.rank; axis++)
    sizes[axis] = term_integer(workspace, dataset->example.dims[axis]);
  const Term *items[] = {
      term_list(workspace, sizes, (size_t)dataset->example.rank),
      term_integer(workspace, (int64_t)dataset->class_count),
      term_float(workspace, dataset->label_scale),
      term_text(workspace, task_name(dataset->task), strlen(task_name(dataset->task))),
      term_integer(workspace, (int64_t)dataset->client_count),
      term_bool(workspace, option_flag(options, OPTION_FINE_TUNE)),
      term_bool(workspace, option_flag(options, OPTION_SECURE_AGGREGATION)),
      describe_privacy(workspace, privacy),
      term_bool(workspace, privacy == NULL || !privacy->hides_losses),
      term_bool(workspace, privacy == NULL || !privacy->hides_metrics)};
  const char *names[] = {"example",        "classes",        "label_scale", "task",
                         "clients",        "fine_tune",      "secure",      "privacy",
                         "reports_losses", "reports_metrics"};
  return term_struct(workspace, items, names, COUNT_OF(items));
}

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
  return program->functions[function] != NULL ? lambda->type->result : NULL;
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

static bool is_storable(const Type *type) {
  return type_is_tensors(type, DTYPES_STORABLE) && type->known;
}

static bool are_metrics(const Type *type) {
  if (type->kind == TYPE_TENSOR) return type->shape.rank == 0;
  for (size_t i = 0; i < type->count; i++)
    if (type->fields[i].name == NULL || !are_metrics(type->fields[i].type)) return false;
  return true;
}

static bool outputs_fit(const Type *type, const Dataset *dataset) {
  if (type->kind != TYPE_TENSOR || type->shape.dtype != DTYPE_FLOAT32) return false;
  int rank = dataset->task == TASK_NEXT_CHARACTER ? 3 : 2;
  return type->shape.rank == rank && type->shape.dims[0] == UNKNOWN &&
         type->shape.dims[rank - 1] == (int64_t)output_count(dataset);
}

static bool trace_model(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  tracer->start = trace(tracer, "start", parameter("key", tracer->key), (Field){0});
  if (tracer->start == NULL) return false;
  program->model = tracer->start->type->result;
  if (!is_storable(program->model))
    return refuse(tracer, "a model's `init` must give numbers of fixed shapes", program->model,
                  "layers");
  const Type *outputs = keep(tracer, TRAINING_OUTPUTS,
                             trace(tracer, "outputs", parameter("model", program->model),
                                   parameter("x", tracer->batches->member->fields[0].type)));
  if (outputs == NULL) return false;
  if (!outputs_fit(outputs, tracer->dataset)) {
    bool is_text = tracer->dataset->task == TASK_NEXT_CHARACTER;
    char need[100];
    snprintf(need, sizeof need, "a model must give a row of %zu float32 numbers for each %s",
             output_count(tracer->dataset), is_text ? "place of a text" : "example");
    return refuse(tracer, need, outputs, is_text ? "lstm" : "mlp");
  }
  const Type *tested = keep(
      tracer, TRAINING_TEST,
      trace(tracer, "test", parameter("model", placed(tracer, program->model, &placement_server)),
            parameter("data", placed(tracer, tracer->batches, &placement_clients))));
  program->test_metrics = tested != NULL ? tested->member : NULL;
  return tested != NULL;
}

static bool trace_start(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  Field model = parameter("model", program->model);
  tracer->init = trace(tracer, "init", model, parameter("key", tracer->key));
  program->memory = keep(tracer, TRAINING_MEMORY, trace(tracer, "memory", model, (Field){0}));
  if (program->memory == NULL) return false;
  const Type *state = program->state = tracer->init->type->result;
  program->model_field = type_find_field(state, "model");
  if (!is_storable(state) || program->model_field == state->count ||
      state->fields[program->model_field].type != program->model)
    return refuse(tracer,
                  "an algorithm's `init` must give a struct of numbers of fixed shapes, with the "
                  "model that it was given as `model`",
                  state, "fedavg");
  return is_storable(program->memory) ||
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

static bool trace_round(Tracer *tracer) {
  TrainingProgram *program = tracer->program;
  const Type *state = placed(tracer, program->state, &placement_server);
  const Type *client =
      client_type(tracer->builder->types, tracer->batches, program->memory, tracer->builder->error);
  const Type *result =
      keep(tracer, TRAINING_NEXT,
           trace(tracer, "round", parameter("state", state),
                 parameter("clients", placed(tracer, client, &placement_clients))));
  if (result == NULL || !check_carried(tracer, "state", state, result->fields[ROUND_STATE].type))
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
  return constant(tracer, key_value(key_for(tracer->options, purpose), tracer->builder->error),
                  tracer->key);
}

/* Starts from the weights that --init names, or else from those that the seed gives. */
static const Node *build_initialize(Tracer *tracer) {
  Builder *builder = tracer->builder;
  const Type *type = tracer->program->model;
  const char *path = option_text(tracer->options, OPTION_INIT);
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Node *model = path != NULL
                          ? constant(tracer, model_read(path, type, builder->error), type)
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

static bool trace_all(TrainingProgram *program, const Options *options, const Dataset *dataset,
                      const PrivacySettings *privacy, bool plain) {
  Builder *builder = &program->compilation.builder;
  Workspace *workspace = program->compilation.workspace;
  Tracer tracer = {.program = program,
                   .dataset = dataset,
                   .options = options,
                   .builder = builder,
                   .workspace = workspace,
                   .key = key_type(builder->types, builder->error),
                   .batches = batches_type(builder->types, dataset, builder->error)};
  const Term *arguments[] = {parts_load(&program->compilation, options, plain),
                             describe_data(workspace, dataset, options, privacy)};
  const Term *run = module_from_library(workspace, "training_program");
  if (!workspace_check_overrides(workspace)) return false;
  tracer.functions = term_call(workspace, term_field(workspace, run, "functions"), arguments, NULL,
                               COUNT_OF(arguments));
  program->is_personal =
      !plain && (option_flag(options, OPTION_FINE_TUNE) ||
                 term_has_field(term_field(workspace, arguments[0], "algorithm"), "personal"));
  return trace_model(&tracer) && trace_start(&tracer) && trace_round(&tracer) &&
         trace_personal_test(&tracer) && complete_process(&tracer) &&
         parameters_check_lent(&program->compilation.parameters);
}

TrainingProgram *training_program_create(Types *types, const Options *options,
                                         const Dataset *dataset, const PrivacySettings *privacy,
                                         bool plain, Error *error) {
  TrainingProgram *program = memory_allocate(1, sizeof *program, error);
  if (program == NULL) return NULL;
  if (parts_open(&program->compilation, types, options, dataset->task == TASK_REGRESSION, plain,
                 error) &&
      trace_all(program, options, dataset, privacy, plain))
    return program;
  training_program_destroy(program);
  return NULL;
}

void training_program_destroy(TrainingProgram *program) {
  if (program == NULL) return;
  for (size_t i = 0; i < TRAINING_FUNCTION_COUNT; i++) value_release(program->functions[i]);
  compilation_close(&program->compilation);
  memory_free(program);
}

bool training_program_digest_stages(const TrainingProgram *program, Digests *digests,
                                    Error *error) {
  static const TrainingFunction sent[] = {TRAINING_NEXT, TRAINING_TEST, TRAINING_PERSONAL_TEST};
  for (size_t i = 0; i < COUNT_OF(sent); i++)
    if (program->functions[sent[i]] != NULL &&
        !digest_stages(program->compilation.builder.types, training_lambda(program, sent[i]),
                       digests, error))
      return false;
  return true;
}

bool training_program_save_parameters(const TrainingProgram *program, const char *folder,
                                      Error *error) {
  return parameters_save(&program->compilation.parameters, program->functions + TRAINING_NEXT,
                         TRAINING_FUNCTION_COUNT - TRAINING_NEXT, folder, error);
}

bool training_program_save(TrainingProgram *program, const char *folder, Error *error) {
  Types *types = program->compilation.builder.types;
  char *path = file_join(folder, "test.pb", error);
  bool ok = path != NULL && file_make_folders(folder, error) &&
            parameters_save(&program->compilation.parameters, program->functions,
                            TRAINING_FUNCTION_COUNT, folder, error) &&
            bundle_save(types, &program->process, folder, error) &&
            protobuf_write_file(path, types, training_lambda(program, TRAINING_TEST), error);
  memory_free(path);
  return ok;
}
