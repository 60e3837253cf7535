#include "bundles/processes.h"

#include <string.h>

#include "ops/operator.h"

enum { REPORT = PROCESS_NEXT + 1 };
enum { GET_WEIGHTS = PROCESS_NEXT + 1, SET_WEIGHTS, GET_HPARAMS, SET_HPARAMS };
enum { STATE, RESULT, MEASUREMENTS, MEASURED_COUNT };

/* The slot, unless only its first field can be meant. */
static Slot whole_or_first(Builder *builder, Slot slot, bool whole) {
  return whole || slot.type == NULL || slot.type->count == 0
             ? slot
             : slot_field(builder, slot, 0, slot.type->count);
}

static Slot state_of(Builder *builder, const Bundle *bundle) {
  Slot first = slot_result(bundle, PROCESS_INITIALIZE),
       parameter = slot_parameter(bundle, PROCESS_NEXT);
  return whole_or_first(builder, parameter,
                        parameter.type != NULL && type_accepts(parameter.type, first.type));
}

static void check_iterative(Builder *builder, const Bundle *bundle) {
  slot_is_absent(builder, slot_parameter(bundle, PROCESS_INITIALIZE));
  Slot state = state_of(builder, bundle), result = slot_result(bundle, PROCESS_NEXT);
  slot_feeds(builder, slot_result(bundle, PROCESS_INITIALIZE), state);
  if (!builder_failed(builder))
    slot_feeds(builder, whole_or_first(builder, result, type_accepts(state.type, result.type)),
               state);
}

static bool starts_with_fields(const Type *type, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (i >= type->count || type_find_field(type, names[i]) != i) return false;
  return true;
}

static const char *const measured_names[] = {"state", "result", "measurements"};

static void check_measured(Builder *builder, const Bundle *bundle) {
  Slot result = slot_result(bundle, PROCESS_NEXT);
  slot_expect(builder, result,
              result.type->count == MEASURED_COUNT &&
                  starts_with_fields(result.type, measured_names, MEASURED_COUNT),
              "<state=...,result=...,measurements=...>");
  check_iterative(builder, bundle);
}

static void check_aggregation(Builder *builder, const Bundle *bundle) {
  check_measured(builder, bundle);
  slot_member(builder, slot_result(bundle, PROCESS_INITIALIZE), &placement_server);
  Slot parameter = slot_parameter(bundle, PROCESS_NEXT), result = slot_result(bundle, PROCESS_NEXT);
  slot_expect(builder, parameter,
              leaves_are_placed(parameter.type, NULL) && parameter.type->count >= 2,
              "the state, a value at CLIENTS and perhaps more, all placed");
  if (builder_failed(builder)) return;
  slot_member(builder, slot_field(builder, parameter, 1, parameter.type->count),
              &placement_clients);
  for (size_t i = 0; i < MEASURED_COUNT; i++)
    slot_member(builder, slot_field(builder, result, i, MEASURED_COUNT), &placement_server);
}

static void check_estimation(Builder *builder, const Bundle *bundle) {
  check_iterative(builder, bundle);
  slot_feeds(builder, state_of(builder, bundle), slot_parameter(bundle, REPORT));
}

static void check_accessors(Builder *builder, const Bundle *bundle, Slot state, size_t get,
                            size_t set) {
  if (bundle->parts[get] != NULL) {
    slot_feeds(builder, state, slot_parameter(bundle, get));
    slot_feeds(builder, slot_parameter(bundle, get), state);
  }
  if (bundle->parts[set] == NULL) return;
  slot_feeds(builder, state, slot_field(builder, slot_parameter(bundle, set), 0, 2));
  if (bundle->parts[get] != NULL)
    slot_feeds(builder, slot_result(bundle, get),
               slot_field(builder, slot_parameter(bundle, set), 1, 2));
  slot_feeds(builder, slot_result(bundle, set), state);
}

/* A third result, `memory`, is what the clients remember. */
static void check_learning(Builder *builder, const Bundle *bundle) {
  static const char *const names[] = {"state", "metrics", "memory"};
  Slot parameter = slot_parameter(bundle, PROCESS_NEXT), result = slot_result(bundle, PROCESS_NEXT);
  Slot state = slot_member(builder, slot_field(builder, parameter, 0, 2), &placement_server);
  slot_member(builder, slot_field(builder, parameter, 1, 2), &placement_clients);
  size_t count = result.type->count == 3 ? 3 : 2;
  slot_expect(builder, result,
              result.type->count == count && starts_with_fields(result.type, names, count),
              "<state=...,metrics=...>");
  slot_member(builder, slot_field(builder, result, 1, count), &placement_server);
  check_iterative(builder, bundle);
  check_accessors(builder, bundle, state, GET_WEIGHTS, SET_WEIGHTS);
  check_accessors(builder, bundle, state, GET_HPARAMS, SET_HPARAMS);
}

const BundleKind iterative_process = {
    "iterative", {"initialize", "next"}, 2, .check = check_iterative};
const BundleKind measured_process = {
    "measured", {"initialize", "next"}, 2, .check = check_measured};
const BundleKind aggregation_process = {
    "aggregation", {"initialize", "next"}, 2, .check = check_aggregation};
const BundleKind estimation_process = {
    "estimation", {"initialize", "next", "report"}, 3, .check = check_estimation};
const BundleKind learning_process = {
    "learning",
    {"initialize", "next", "get_model_weights", "set_model_weights", "get_hparams", "set_hparams"},
    4,
    .check = check_learning};
const BundleKind *const process_kinds[] = {&iterative_process,   &measured_process,
                                           &aggregation_process, &estimation_process,
                                           &learning_process,    NULL};

/* ---- Combining ---- */

typedef struct {
  const Bundle *processes;
  const char *const *names;
  size_t count;
  bool chain;
} Combination;

static const Node *zip_named(Builder *builder, const Combination *combination,
                             const Node *const *fields) {
  return build_placed(builder, node_struct(builder, fields, combination->names, combination->count),
                      &placement_server);
}

static const Node *combine_initialize(Builder *builder, const Combination *combination) {
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Node **states = builder_allocate(builder, combination->count, sizeof *states);
  for (size_t i = 0; states != NULL && i < combination->count; i++)
    states[i] = build_call(builder, combination->processes[i].parts[PROCESS_INITIALIZE], NULL);
  return scope_close(builder, &scope, zip_named(builder, combination, states));
}

/* That field of every `next`'s parameter, as one struct. */
static const Type *gather_parameters(Builder *builder, const Combination *combination,
                                     size_t index) {
  Field *fields = builder_allocate(builder, combination->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < combination->count; i++) {
    const Type *type =
        combination->processes[i].parts[PROCESS_NEXT]->type->parameter->fields[index].type;
    fields[i] = (Field){combination->names[i], index == STATE ? type->member : type, 0};
  }
  return index != STATE && combination->chain
             ? fields[0].type
             : type_struct(builder->types, fields, combination->count, builder->error);
}

static const Node *combine_next(Builder *builder, const Combination *combination) {
  size_t count = combination->count;
  const Node **outputs = builder_allocate(builder, MEASURED_COUNT * count, sizeof *outputs);
  Field parameters[] = {
      {"state",
       type_federated(builder->types, gather_parameters(builder, combination, STATE),
                      &placement_server, true, builder->error),
       0},
      {"value", gather_parameters(builder, combination, 1), 0}};
  if (builder_failed(builder)) return NULL;
  Scope scope;
  const Node *parameter =
      scope_open(builder, &scope, NULL, type_struct(builder->types, parameters, 2, builder->error));
  const Node *value = build_select(builder, parameter, 1);
  for (size_t i = 0; i < count; i++) {
    const Node *state = build_field(builder, build_select(builder, parameter, STATE), i);
    const Node *output = build_call(
        builder, combination->processes[i].parts[PROCESS_NEXT],
        build_tuple(builder, state, combination->chain ? value : build_select(builder, value, i)));
    for (size_t j = 0; j < MEASURED_COUNT; j++)
      outputs[j * count + i] = build_select(builder, output, j);
    if (combination->chain) value = outputs[RESULT * count + i];
  }
  const Node *fields[] = {zip_named(builder, combination, outputs + STATE * count),
                          combination->chain ? value
                                             : node_struct(builder, outputs + RESULT * count,
                                                           combination->names, count),
                          zip_named(builder, combination, outputs + MEASUREMENTS * count)};
  return scope_close(builder, &scope, node_struct(builder, fields, measured_names, MEASURED_COUNT));
}

bool processes_combine(Builder *builder, const Bundle *processes, const char *const *names,
                       size_t count, bool chain, Bundle *combined) {
  if (count == 0) builder_fail(builder, "contract", "there are no processes to combine");
  for (size_t i = 0; i < count && !builder_failed(builder); i++) {
    Bundle measured = {&measured_process, .parts = {processes[i].parts[0], processes[i].parts[1]}};
    if (!bundle_check(builder, &measured))
      return fail_note(builder->error, "in the process '%s'", names[i]);
    slot_member(builder, slot_field(builder, slot_parameter(&measured, PROCESS_NEXT), STATE, 2),
                &placement_server);
  }
  if (builder_failed(builder)) return false;
  Combination combination = {processes, names, count, chain};
  *combined = (Bundle){&measured_process, .parts = {combine_initialize(builder, &combination),
                                                    combine_next(builder, &combination)}};
  return bundle_check(builder, combined);
}

bool process_map_estimate(Builder *builder, Bundle *process, const Node *function) {
  if (process->kind != &estimation_process)
    builder_fail(builder, "contract", "only an estimation process has an estimate to map");
  if (builder_failed(builder)) return false;
  const Node *report = process->parts[REPORT];
  Scope scope;
  const Node *state = scope_open(builder, &scope, "state", report->type->parameter);
  process->parts[REPORT] = scope_close(
      builder, &scope, build_call(builder, function, build_call(builder, report, state)));
  return !builder_failed(builder);
}
