/* MapReduceForm, with CanonicalForm's `initialize` and its output at each client. */
#include "compiler/folds.h"
#include "compiler/forms/round.h"
#include "ops/core.h"
#include "ops/operator.h"

enum {
  PREPARE,
  WORK,
  ZERO,
  ACCUMULATE,
  MERGE,
  REPORT,
  FIRST_BOUND,
  UPDATE = FIRST_BOUND + 3,
  INITIALIZE
};

/* What the clients send: the plain slot, and then one for each secure sum. */
enum { SLOT_COUNT = 4 };
static const Op *const secure_ops[SLOT_COUNT] = {NULL, &op_federated_secure_sum_bitwidth,
                                                 &op_federated_secure_sum,
                                                 &op_federated_secure_modular_sum};

static size_t work_count(const Bundle *form) {
  return form->parts[WORK]->type->result->count == SLOT_COUNT + 1 ? SLOT_COUNT + 1 : SLOT_COUNT;
}

static void check_fold(Builder *builder, const Bundle *form, Slot member) {
  slot_is_absent(builder, slot_parameter(form, ZERO));
  Slot takers[] = {slot_field(builder, slot_parameter(form, ACCUMULATE), 0, 2),
                   slot_field(builder, slot_parameter(form, MERGE), 0, 2),
                   slot_field(builder, slot_parameter(form, MERGE), 1, 2),
                   slot_parameter(form, REPORT)};
  for (size_t giver = ZERO; giver <= MERGE; giver++)
    for (size_t i = 0; i < COUNT_OF(takers); i++)
      slot_feeds(builder, slot_result(form, giver), takers[i]);
  slot_feeds(builder, member, slot_field(builder, slot_parameter(form, ACCUMULATE), 1, 2));
}

static bool bound_fits(const Type *value, const Type *bound) {
  if (bound->kind == TYPE_TENSOR)
    return bound->known && dtype_in(bound->shape.dtype, DTYPES_INTEGER) &&
           shape_elements(&bound->shape) == 1;
  bool fits =
      bound->kind == TYPE_STRUCT && value->kind == TYPE_STRUCT && bound->count == value->count;
  for (size_t i = 0; fits && i < value->count; i++)
    fits = bound_fits(value->fields[i].type, bound->fields[i].type);
  return fits;
}

static void check(Builder *builder, const Bundle *form) {
  round_check_local(builder, form);
  Slot state = slot_parameter(form, PREPARE), sent = slot_result(form, WORK),
       update = slot_parameter(form, UPDATE);
  Slot received = slot_field(builder, update, 1, 2);
  slot_feeds(builder, slot_result(form, PREPARE),
             slot_field(builder, slot_parameter(form, WORK), 1, 2));
  check_fold(builder, form, slot_field(builder, sent, 0, work_count(form)));
  slot_feeds(builder, slot_result(form, REPORT), slot_field(builder, received, 0, SLOT_COUNT));
  for (size_t i = 1; i < SLOT_COUNT && !builder_failed(builder); i++) {
    Slot value = slot_field(builder, sent, i, work_count(form)),
         bound = slot_result(form, FIRST_BOUND + i - 1);
    slot_expect(builder, value, type_is_tensors(value.type, DTYPES_INTEGER), "integers");
    slot_is_absent(builder, slot_parameter(form, FIRST_BOUND + i - 1));
    slot_expect(builder, bound, bound_fits(value.type, bound.type),
                "one integer, or a struct of them shaped like what is summed");
    slot_feeds(builder, value, slot_field(builder, received, i, SLOT_COUNT));
  }
  slot_feeds(builder, state, slot_field(builder, update, 0, 2));
  slot_feeds(builder, slot_field(builder, slot_result(form, UPDATE), 0, 2), state);
  if (form->parts[INITIALIZE] == NULL) return;
  slot_is_absent(builder, slot_parameter(form, INITIALIZE));
  slot_feeds(builder, slot_result(form, INITIALIZE), state);
}

typedef struct {
  Bundle *form;
  const Stages *stages;
  Cut server;
  const Node *members[SLOT_COUNT + 1], *bounds[SLOT_COUNT];
  CaptureList results[SLOT_COUNT]; /* the variables that each slot's totals go to */
} Splitter;

static void fill_slot(Builder *builder, Splitter *splitter, size_t slot) {
  const ExchangeList *aggregations = &splitter->stages->stages.items[0].aggregations;
  const Node **members = builder_allocate(builder, aggregations->count + 1, sizeof *members);
  const Node **bounds = builder_allocate(builder, aggregations->count + 1, sizeof *bounds);
  CaptureList *results = &splitter->results[slot];
  for (size_t i = 0; i < aggregations->count && !builder_failed(builder); i++) {
    const Exchange *exchange = &aggregations->items[i];
    if (slot == 0 ? !exchange_is_plain(exchange)
                  : node_called_op(exchange->call) != secure_ops[slot])
      continue;
    members[results->count] = exchange_member(builder, exchange);
    bounds[results->count] = exchange->operands[1];
    (void)list_push(results, ((Capture){exchange->result, 0, exchange->result->type}),
                    builder->error);
  }
  splitter->members[slot] = node_struct(builder, members, NULL, results->count);
  if (slot > 0) splitter->bounds[slot] = node_struct(builder, bounds, NULL, results->count);
}

/* With a round's placed parameters, whatever is unplaced is a constant, so each part can make it.
 */
static void cut_constant(Builder *builder, Splitter *splitter, size_t part, const Node *lambda) {
  if (builder_failed(builder)) return;
  Cut *cut = &splitter->server;
  const Node *parameter = cut_open(cut, lambda->type->parameter);
  splitter->form->parts[part] =
      cut_close(cut, build_call(builder, cut_take(cut, lambda), parameter));
}

static void cut_folds(Builder *builder, Splitter *splitter) {
  const ExchangeList *aggregations = &splitter->stages->stages.items[0].aggregations;
  const Node *zero = folds_zero(builder, aggregations, exchange_is_plain);
  if (zero == NULL) return;
  const Type *state = zero->type->result;
  cut_constant(builder, splitter, ZERO, zero);
  cut_constant(
      builder, splitter, ACCUMULATE,
      folds_step(builder, aggregations, exchange_is_plain, state, splitter->members[0]->type));
  cut_constant(builder, splitter, MERGE,
               folds_step(builder, aggregations, exchange_is_plain, state, NULL));
  cut_constant(builder, splitter, REPORT,
               folds_report(builder, aggregations, exchange_is_plain, state));
  for (size_t i = 1; i < SLOT_COUNT; i++)
    cut_constant(builder, splitter, FIRST_BOUND + i - 1,
                 node_lambda(builder, NULL, splitter->bounds[i]));
}

static const Node *output_at(Builder *builder, const Stages *stages, size_t index) {
  const Field *field = &stages->lambda->type->result->fields[index];
  return stages_atom(builder, stages->outputs.items + field->first_leaf, field->type);
}

static void cut_update(Builder *builder, Splitter *splitter) {
  const Node *state = splitter->stages->inputs.items[0].atom;
  Field totals[SLOT_COUNT] = {0};
  for (size_t i = 0; i < SLOT_COUNT; i++)
    totals[i].type = captures_type(builder, &splitter->results[i]);
  Cut *cut = &splitter->server;
  const Node *pair =
      cut_open(cut, type_pair(builder->types, state->type,
                              type_struct(builder->types, totals, SLOT_COUNT, builder->error),
                              builder->error));
  replay_bind(&cut->replay, state->reference, build_select(builder, pair, 0));
  for (size_t i = 0; i < SLOT_COUNT; i++)
    captures_bind(&cut->replay, &splitter->results[i],
                  build_select(builder, build_select(builder, pair, 1), i));
  const Node *wanted = build_tuple(builder, output_at(builder, splitter->stages, 0),
                                   output_at(builder, splitter->stages, 1));
  splitter->form->parts[UPDATE] = cut_close(cut, cut_take(cut, wanted));
}

static void split(Builder *builder, const Node *lambda, Bundle *form) {
  const Stages *stages = round_stages(builder, lambda, form);
  if (stages == NULL) return;
  for (size_t i = 0; i < stages->stages.count; i++) {
    round_allow_only(builder, form, &stages->stages.items[i].selects, NULL);
    round_allow_only(builder, form, &stages->stages.items[i].aggregations, exchange_folds);
  }
  round_check_one_trip(builder, stages);
  round_check_result(builder, stages, form->parts[INITIALIZE] != NULL);
  if (builder_failed(builder)) return;
  Map drawn = {0};
  Splitter splitter = {form, stages,
                       .server = {builder, stages_locals(builder, stages, false), .drawn = &drawn}};
  for (size_t i = 0; i < SLOT_COUNT; i++) fill_slot(builder, &splitter, i);
  bool client_output = stages->lambda->type->result->count == 3;
  if (client_output) splitter.members[SLOT_COUNT] = output_at(builder, stages, 2);
  const Node *sent = node_struct(builder, splitter.members, NULL, SLOT_COUNT + client_output);
  CaptureList context = round_context(builder, stages, sent);
  form->parts[PREPARE] = round_prepare(&splitter.server, stages, &context);
  form->parts[WORK] = round_work(builder, stages, &context, sent, true);
  cut_folds(builder, &splitter);
  cut_update(builder, &splitter);
  memory_free(context.items);
  for (size_t i = 0; i < SLOT_COUNT; i++) memory_free(splitter.results[i].items);
  map_destroy(&drawn);
}

static const Node *join_total(Builder *builder, const Bundle *form, const Node *sent, size_t slot) {
  const Node *const *parts = form->parts;
  const Node *members = build_field(builder, sent, slot);
  if (members == NULL) return NULL;
  if (slot == 0)
    return apply(builder, &op_federated_aggregate, members, build_call(builder, parts[ZERO], NULL),
                 parts[ACCUMULATE], parts[MERGE], parts[REPORT]);
  const Type *type = members->type->member;
  if (type->leaf_count == 0)
    return build_placed(builder, build_from_leaves(builder, type, NULL), &placement_server);
  return apply(builder, secure_ops[slot], members,
               build_call(builder, parts[FIRST_BOUND + slot - 1], NULL));
}

static const Node *join(Builder *builder, const Bundle *form) {
  const Node *const *parts = form->parts, *totals[SLOT_COUNT], *results[3];
  Scope scope;
  const Node *pair = round_open(builder, &scope, form, parts[PREPARE]->type->parameter,
                                parts[WORK]->type->parameter->fields[0].type);
  const Node *state = build_select(builder, pair, 0);
  const Node *context =
      apply(builder, &op_federated_broadcast, build_mapped(builder, parts[PREPARE], state));
  const Node *sent = build_mapped(builder, parts[WORK],
                                  build_tuple(builder, build_select(builder, pair, 1), context));
  for (size_t i = 0; i < SLOT_COUNT; i++) totals[i] = join_total(builder, form, sent, i);
  const Node *updated =
      build_mapped(builder, parts[UPDATE],
                   build_tuple(builder, state, node_struct(builder, totals, NULL, SLOT_COUNT)));
  size_t count = work_count(form) > SLOT_COUNT ? 3 : 2;
  for (size_t i = 0; i < count; i++)
    results[i] = i < 2 ? build_field(builder, updated, i) : build_field(builder, sent, SLOT_COUNT);
  return scope_close(builder, &scope, node_struct(builder, results, form->result_names, count));
}

const BundleKind mapreduce_form = {"mapreduce",
                                   {"prepare", "work", "zero", "accumulate", "merge", "report",
                                    "secure_sum_bitwidth", "secure_sum_max_input",
                                    "secure_modular_sum_modulus", "update", "initialize"},
                                   INITIALIZE,
                                   check,
                                   split,
                                   join};
