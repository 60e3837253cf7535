#include "runtime/stage/lower.h"

#include "compiler/examples/clipping.h"
#include "compiler/folds.h"
#include "compiler/running_totals.h"
#include "compiler/turn.h"
#include "ops/core.h"
#include "ops/operator.h"

const Type *lower_accumulator_type(Builder *builder, const Stage *stage) {
  const Node *zero = folds_zero(builder, &stage->aggregations, exchange_folds);
  return zero != NULL ? zero->type->result : NULL;
}

static void add_locals(Builder *builder, const LocalList *locals) {
  for (size_t i = 0; i < locals->count && !builder_failed(builder); i++)
    (void)list_push(&builder->scope->locals, locals->items[i], builder->error);
}

/* ( -> <U,K>) */
static const Node *lower_client(Builder *builder, const Stage *stage, const NodeList *kept) {
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  add_locals(builder, &stage->clients);
  const Node *contributions = folds_members(builder, &stage->aggregations, exchange_folds);
  const Node *keeps = node_struct(builder, kept->items, NULL, kept->count);
  return scope_close(builder, &scope, build_tuple(builder, contributions, keeps));
}

/* (A -> <A,K>) */
static const Node *fuse(Builder *builder, const Node *client, const Node *accumulate) {
  Scope scope;
  const Node *state = scope_open(builder, &scope, NULL, accumulate->type->result);
  const Node *made = build_call(builder, client, NULL);
  const Node *next =
      build_call(builder, accumulate, build_tuple(builder, state, build_select(builder, made, 0)));
  return scope_close(builder, &scope, build_tuple(builder, next, build_select(builder, made, 1)));
}

static bool sort_captures(Builder *builder, const Stages *stages, const Node *functions,
                          PassInputs *inputs) {
  CaptureList all = {0};
  bool ok = functions != NULL && captures_find(functions, &all, builder->error);
  for (size_t i = 0; ok && i < all.count; i++) {
    const Variable *variable = all.items[i].variable;
    const Home *home = map_get(&stages->homes, variable);
    if (!home->at_clients)
      ok = list_push(&inputs->shared, all.items[i], builder->error);
    else if (i == 0 || all.items[i - 1].variable != variable)
      ok = list_push(&inputs->columns, ((Capture){variable, 0, variable->type}), builder->error);
  }
  memory_free(all.items);
  return ok;
}

/* An aggregation that is not plain is a secure sum. */
static bool only_adds_integers(const ExchangeList *aggregations, const Type *state) {
  for (size_t i = 0; i < aggregations->count; i++)
    if (exchange_is_plain(&aggregations->items[i]) &&
        node_called_op(aggregations->items[i].call) != &op_federated_sum)
      return false;
  return type_is_tensors(state, DTYPES_INTEGER);
}

bool lower_pass(Builder *builder, const Stages *stages, size_t index, const NodeList *kept,
                Pass *pass, PassInputs *inputs) {
  const Stage *stage = &stages->stages.items[index];
  const ExchangeList *aggregations = &stage->aggregations;
  const Node *zero = folds_zero(builder, aggregations, exchange_folds);
  const Node *client = lower_client(builder, stage, kept);
  if (builder_failed(builder)) return false;
  const Type *state = zero->type->result;
  const Node *accumulate = folds_step(builder, aggregations, exchange_folds, state,
                                      client->type->result->fields[0].type);
  const Node *merge = folds_step(builder, aggregations, exchange_folds, state, NULL);
  if (!sort_captures(builder, stages, build_tuple(builder, zero, client, accumulate, merge),
                     inputs))
    return false;
  CaptureList groups[] = {inputs->shared, inputs->columns};
  pass->is_unordered = only_adds_integers(aggregations, state);
  pass->zero = build_closed(builder, zero, groups, 1);
  pass->client = build_closed(builder, client, groups, 2);
  pass->accumulate = build_closed(builder, accumulate, groups, 1);
  pass->merge = build_closed(builder, merge, groups, 1);
  pass->work = build_closed(builder, fuse(builder, client, accumulate), groups, 2);
  const Node *planned = compile_running_totals(builder, compile_clipped_sums(builder, pass->work));
  pass->planned = compile_turned_loops(builder, planned);
  return !builder_failed(builder);
}

static void add_reports(Builder *builder, const Stage *stage, const Variable *accumulator) {
  const ExchangeList *aggregations = &stage->aggregations;
  const Node *report = folds_report(builder, aggregations, exchange_folds, accumulator->type);
  const Node *results = build_call(builder, report, node_reference(builder, accumulator));
  for (size_t i = 0, slot = 0; i < aggregations->count; i++) {
    if (!exchange_folds(&aggregations->items[i])) continue;
    Local local = {aggregations->items[i].result, build_select(builder, results, slot++)};
    add_locals(builder, &(LocalList){&local, 1, 1});
  }
}

const Node *lower_server(Builder *builder, const Stages *stages, size_t index,
                         const Variable *accumulator, const NodeList *wanted) {
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  if (index > 0) add_reports(builder, &stages->stages.items[index - 1], accumulator);
  add_locals(builder, &stages->stages.items[index].server);
  return scope_close(builder, &scope, node_struct(builder, wanted->items, NULL, wanted->count));
}

/* ---- A pass as a federated program ---- */

typedef struct {
  const Pass *pass;
  const Node *shared;
} ClientWork;

static const Node *emit_client(void *state, Builder *builder, const Node *columns) {
  const ClientWork *work = state;
  const Node *nothing = node_struct(builder, NULL, NULL, 0);
  return build_call(
      builder, work->pass->client,
      build_tuple(builder, nothing, work->shared, columns != NULL ? columns : nothing));
}

static const Node *emit_identity(void *state, Builder *builder, const Node *argument) {
  (void)state, (void)builder;
  return argument;
}

/* A sum stays as it was written, so that whoever runs the pass sees whether it is secure. */
static const Node *aggregate_partly(Replay *replay, const Exchange *original, const Node *members) {
  Builder *builder = replay->builder;
  Exchange exchange = *original;
  for (size_t i = 1; i < MAX_PARAMETERS && exchange.operands[i] != NULL; i++)
    if (!exchange_is_placed(original, i))
      exchange.operands[i] = replay_node(replay, original->operands[i]);
  const Op *op = node_called_op(exchange.call);
  builder->span = exchange.call->span;
  if ((op == &op_federated_sum || op->secure) && exchange.call->type->known)
    return build_intrinsic(builder, op, (const Node *[]){members, exchange.operands[1]});
  Fold fold;
  if (!exchange_fold(builder, &exchange, &fold)) return NULL;
  Argument arguments[] = {{.node = members},
                          {.node = fold.zero},
                          {.node = fold.accumulate},
                          {.node = fold.merge},
                          {.emit = emit_identity}};
  return build_operator(builder, &op_federated_aggregate, arguments, COUNT_OF(arguments));
}

static const Type *partial_parameter(Builder *builder, const Pass *pass) {
  const Field *own = pass->client->type->parameter->fields;
  size_t count = own[2].type->count;
  Field *columns = builder_allocate(builder, count + 1, sizeof *columns);
  for (size_t i = 0; columns != NULL && i < count; i++)
    columns[i].type = type_federated(builder->types, own[2].type->fields[i].type,
                                     &placement_clients, false, builder->error);
  if (builder_failed(builder)) return NULL;
  return type_pair(builder->types, own[1].type,
                   type_struct(builder->types, columns, count, builder->error), builder->error);
}

static const Node *run_at_clients(Builder *builder, const Pass *pass, const Node *parameter) {
  const Node *columns = build_select(builder, parameter, 1);
  if (columns == NULL) return NULL;
  ClientWork work = {pass, build_select(builder, parameter, 0)};
  bool any = columns->type->count > 0;
  Argument arguments[] = {{.emit = emit_client, .state = &work},
                          {.node = any ? columns : node_placement(builder, &placement_clients)}};
  return build_operator(builder, any ? &op_federated_map : &op_federated_eval, arguments, 2);
}

const Node *lower_partial(Builder *builder, const Stage *stage, const Pass *pass,
                          const CaptureList *shared) {
  size_t kept_count = pass->client->type->result->fields[1].type->count, count = 0;
  const Node **sums = builder_allocate(builder, stage->aggregations.count + 1, sizeof *sums);
  const Node **kept = builder_allocate(builder, kept_count + 1, sizeof *kept);
  Scope scope;
  Replay replay = {.builder = builder};
  const Node *parameter = scope_open(builder, &scope, NULL, partial_parameter(builder, pass));
  captures_bind(&replay, shared, build_select(builder, parameter, 0));
  const Node *made = run_at_clients(builder, pass, parameter);
  const Node *members = build_field(builder, made, 0), *keeps = build_field(builder, made, 1);
  for (size_t i = 0; i < stage->aggregations.count && !builder_failed(builder); i++) {
    if (!exchange_folds(&stage->aggregations.items[i])) continue;
    sums[count] = aggregate_partly(&replay, &stage->aggregations.items[i],
                                   build_field(builder, members, count));
    count++;
  }
  for (size_t i = 0; i < kept_count && !builder_failed(builder); i++)
    kept[i] = build_field(builder, keeps, i);
  map_destroy(&replay.bindings);
  return scope_close(builder, &scope,
                     build_tuple(builder, node_struct(builder, sums, NULL, count),
                                 node_struct(builder, kept, NULL, kept_count)));
}
