#include "compiler/forms/round.h"

#include "bundles/processes.h"
#include "compiler/expand.h"
#include "types/notation.h"

const BundleKind *const bundle_kinds[] = {&mapreduce_form,
                                          &broadcast_form,
                                          &distribute_aggregate_form,
                                          &mergeable_form,
                                          &iterative_process,
                                          &measured_process,
                                          &aggregation_process,
                                          &estimation_process,
                                          &learning_process,
                                          NULL};

static bool is_form(Builder *builder, const BundleKind *kind) {
  if (kind->split == NULL)
    builder_fail(builder, "form", "'%s' is a kind of process, not a form", kind->name);
  return !builder_failed(builder);
}

bool form_split(Builder *builder, const BundleKind *kind, const Node *lambda,
                const Node *initialize, Bundle *form) {
  if (builder_failed(builder) || !is_form(builder, kind)) return false;
  *form = (Bundle){.kind = kind};
  if (initialize != NULL && bundle_find_part(kind, "initialize") != MAX_PARTS) {
    Bundle process = {&iterative_process, .parts = {initialize, lambda}};
    if (bundle_check(builder, &process))
      bundle_set(builder, form, "initialize", pass_strip_placement(builder, initialize));
  }
  builder->span = lambda->span;
  lambda = compile_expand(builder, build_lambda(builder, lambda));
  if (lambda != NULL) kind->split(builder, lambda, form);
  return bundle_check(builder, form);
}

const Node *form_join(Builder *builder, const Bundle *form) {
  return is_form(builder, form->kind) ? form->kind->join(builder, form) : NULL;
}

static void keep_names(const Type *type, const char **names) {
  for (size_t i = 0; i < type->count && i < MAX_LABELS; i++) names[i] = type->fields[i].name;
}

static const Node *without_empty_output(Builder *builder, const Node *lambda, const Bundle *form) {
  const Type *result = lambda->type->result;
  if (result->count != 3) return lambda;
  const Type *output = type_stripped(builder, result->fields[2].type);
  if (output == NULL || output->leaf_count > 0) return lambda;
  Scope scope;
  const Node *all =
      build_call(builder, lambda, scope_open(builder, &scope, NULL, lambda->type->parameter));
  const Node *pair[] = {build_select(builder, all, 0), build_select(builder, all, 1)};
  return scope_close(builder, &scope, node_struct(builder, pair, form->result_names, 2));
}

const Stages *round_stages(Builder *builder, const Node *lambda, Bundle *form) {
  Slot parameter = {lambda->type->parameter, "the round's parameter"};
  slot_member(builder, slot_field(builder, parameter, 0, 2), &placement_server);
  slot_member(builder, slot_field(builder, parameter, 1, 2), &placement_clients);
  if (builder_failed(builder))
    return builder_hint(builder, "a round takes (state: S@SERVER, data: {D}@CLIENTS)");
  keep_names(parameter.type, form->parameter_names);
  keep_names(lambda->type->result, form->result_names);
  const Stages *stages = compile_plain_stages(
      builder, pass_normalize_all_equal(builder, without_empty_output(builder, lambda, form)));
  if (stages == NULL || stages->sources.count == 0) return stages;
  builder->span = stages->sources.items[0]->span;
  return builder_fail(builder, "form",
                      "a form cannot load placed data; pass it in as the round's argument");
}

void round_check_result(Builder *builder, const Stages *stages, bool with_client_output) {
  if (builder_failed(builder)) return;
  Slot result = {stages->lambda->type->result, "the round's result"};
  size_t count = with_client_output && result.type->count == 3 ? 3 : 2;
  for (size_t i = 0; i < count; i++) {
    Slot field = slot_field(builder, result, i, count);
    slot_expect(builder, field,
                leaves_are_placed(field.type, i < 2 ? &placement_server : &placement_clients),
                i < 2 ? "a value at SERVER" : "a value at CLIENTS");
  }
  if (builder_failed(builder))
    builder_hint(builder, "a round gives (state, output) at the server; only a mapreduce form with "
                          "an `initialize` may add an output at the clients");
}

static void refuse_waiting(Builder *builder, const Stages *stages, const ExchangeList *exchanges) {
  if (exchanges->count == 0 || builder_failed(builder)) return;
  const Exchange *exchange = exchanges->items;
  for (size_t i = 0; i < MAX_PARAMETERS && exchange->operands[i] != NULL; i++) {
    const Node *cause = stages_home(stages, exchange->operands[i]).cause;
    if (cause != NULL) refuse_dependency(builder, exchange->call, cause);
  }
  builder->span = exchange->call->span;
  builder_fail(
      builder, "form",
      "the keys of this %s come from the clients, which takes a trip before the form's own",
      call_noun(exchange->call).text);
}

void round_check_one_trip(Builder *builder, const Stages *stages) {
  for (size_t i = 1; !builder_failed(builder) && i < stages->stages.count; i++) {
    const Stage *stage = &stages->stages.items[i];
    refuse_waiting(builder, stages, &stage->broadcasts);
    refuse_waiting(builder, stages, &stage->selects);
    refuse_waiting(builder, stages, &stage->aggregations);
  }
}

void round_allow_only(Builder *builder, const Bundle *form, const ExchangeList *exchanges,
                      bool (*filter)(const Exchange *exchange)) {
  for (size_t i = 0; i < exchanges->count && !builder_failed(builder); i++) {
    if (filter != NULL && filter(&exchanges->items[i])) continue;
    builder->span = exchanges->items[i].call->span;
    builder_fail(builder, "form", "the %s form has no place for this %s", form->kind->name,
                 call_noun(exchanges->items[i].call).text);
    builder_hint(builder,
                 "the distribute-aggregate form keeps each exchange of a round as it is written");
  }
}

CaptureList round_context(Builder *builder, const Stages *stages, const Node *wanted) {
  const LocalList *work = &stages->stages.items[0].clients;
  CaptureList reads = {0};
  if (work->count > 0) wanted = node_block(builder, work->items, work->count, wanted);
  if (builder_failed(builder) || !captures_find(wanted, &reads, builder->error)) return reads;
  size_t count = 0;
  for (size_t i = 0; i < reads.count; i++)
    if (!((const Home *)map_get(&stages->homes, reads.items[i].variable))->at_clients)
      reads.items[count++] = reads.items[i];
  reads.count = count;
  return reads;
}

const Node *round_prepare(Cut *cut, const Stages *stages, const CaptureList *context) {
  const Port *state = &stages->inputs.items[0];
  replay_bind(&cut->replay, state->atom->reference, cut_open(cut, state->atom->type));
  return cut_close(cut, cut_take(cut, captures_atom(cut->builder, context)));
}

const Node *round_work(Builder *builder, const Stages *stages, const CaptureList *context,
                       const Node *wanted, bool data_first) {
  const Node *data = stages->inputs.items[1].atom;
  const Type *types[] = {captures_type(builder, context), data->type};
  Cut cut = {.builder = builder, .locals = stages->stages.items[0].clients};
  const Node *pair = cut_open(
      &cut, type_pair(builder->types, types[data_first], types[!data_first], builder->error));
  captures_bind(&cut.replay, context, build_select(builder, pair, data_first));
  replay_bind(&cut.replay, data->reference, build_select(builder, pair, !data_first));
  return cut_close(&cut, cut_take(&cut, wanted));
}

const Node *round_open(Builder *builder, Scope *scope, const Bundle *form, const Type *state,
                       const Type *data) {
  Field fields[] = {
      {form->parameter_names[0],
       type_federated(builder->types, state, &placement_server, true, builder->error), 0},
      {form->parameter_names[1],
       type_federated(builder->types, data, &placement_clients, false, builder->error), 0}};
  return scope_open(builder, scope, "arguments",
                    type_struct(builder->types, fields, 2, builder->error));
}

void round_check_local(Builder *builder, const Bundle *form) {
  for (size_t i = 0; i < MAX_PARTS; i++) {
    if (form->parts[i] == NULL) continue;
    Slot slots[] = {slot_parameter(form, i), slot_result(form, i)};
    for (size_t j = 0; j < COUNT_OF(slots); j++)
      slot_expect(builder, slots[j], slots[j].type == NULL || type_is_local(slots[j].type),
                  "only tensors, structs and sequences");
  }
}
