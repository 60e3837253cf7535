/* DistributeAggregateForm. The stages say whether a round fits; the parts keep their placements, so
 * they are cut from the program as it is written. */
#include "compiler/forms/round.h"
#include "ir/walk.h"

enum { SERVER_PREPARE, BROADCAST, CLIENT_WORK, AGGREGATION, SERVER_RESULT };

static bool is_broadcast(const Node *node) {
  const Op *op = node_called_op(node);
  return op != NULL && (op->kind == OP_FEDERATED_BROADCAST || op->kind == OP_FEDERATED_SELECT);
}

static bool is_aggregation(const Node *node) {
  const Op *op = node_called_op(node);
  return op != NULL && (op->kind == OP_FEDERATED_AGGREGATE || op->kind == OP_FEDERATED_COLLECT);
}

static bool is_travel(const Node *node) { return is_broadcast(node) || is_aggregation(node); }

static void check_calls(Builder *builder, const Bundle *form, size_t part,
                        bool (*belongs)(const Node *)) {
  const Node *lambda = pass_call_dominant(builder, form->parts[part]);
  Body body = lambda != NULL ? lambda_body(lambda) : (Body){0};
  for (size_t i = 0; i < body.count; i++) {
    const Node *call = body.locals[i].value;
    if (belongs != NULL ? belongs(call) || node_called_op(call) == &op_identity : !is_travel(call))
      continue;
    builder->span = call->span;
    builder_fail(builder, "contract", "%s cannot hold a call of %s", form->kind->parts[part],
                 node_called_op(call) != NULL ? node_called_op(call)->name : "an external");
  }
}

static void check(Builder *builder, const Bundle *form) {
  Slot state = slot_parameter(form, SERVER_PREPARE), prepared = slot_result(form, SERVER_PREPARE);
  Slot kept = slot_field(builder, prepared, 1, 2), work = slot_parameter(form, CLIENT_WORK);
  slot_member(builder, state, &placement_server);
  slot_member(builder, slot_field(builder, work, 0, 2), &placement_clients);
  slot_feeds(builder, slot_field(builder, prepared, 0, 2), slot_parameter(form, BROADCAST));
  slot_feeds(builder, slot_result(form, BROADCAST), slot_field(builder, work, 1, 2));
  for (size_t part = AGGREGATION; part <= SERVER_RESULT; part++) {
    slot_feeds(builder, kept, slot_field(builder, slot_parameter(form, part), 0, 2));
    slot_feeds(builder, slot_result(form, part - 1),
               slot_field(builder, slot_parameter(form, part), 1, 2));
  }
  slot_feeds(builder, slot_field(builder, slot_result(form, SERVER_RESULT), 0, 2), state);
  for (size_t part = 0; part <= SERVER_RESULT; part++)
    check_calls(builder, form, part,
                part == BROADCAST     ? is_broadcast
                : part == AGGREGATION ? is_aggregation
                                      : NULL);
}

/* The calls of one kind: the variables that they make, and the leaves that they read. */
typedef struct {
  CaptureList results, reads;
} Trip;

typedef struct {
  Cut cut;
  const Node *lambda;
  Trip down, up;
  CaptureList sent, bounds, later; /* U, and the two halves of T */
  Map waiting;                     /* the variables that depend on an aggregation */
  bool waits;
} Splitter;

static void find_trip(Splitter *splitter, bool (*belongs)(const Node *), Trip *trip) {
  Builder *builder = splitter->cut.builder;
  const LocalList *locals = &splitter->cut.locals;
  const Node **arguments = builder_allocate(builder, locals->count + 1, sizeof *arguments);
  for (size_t i = 0; i < locals->count && !builder_failed(builder); i++) {
    const Local *local = &locals->items[i];
    if (!belongs(local->value)) continue;
    arguments[trip->results.count] = local->value->call.argument;
    (void)list_push(&trip->results, ((Capture){local->variable, 0, local->variable->type}),
                    builder->error);
  }
  const Node *all = node_struct(builder, arguments, NULL, trip->results.count);
  if (all != NULL) captures_find(all, &trip->reads, builder->error);
}

static bool note_waiting(void *state, const Variable *variable, Error *error) {
  (void)error;
  Splitter *splitter = state;
  splitter->waits = splitter->waits || map_get(&splitter->waiting, variable) != NULL;
  return true;
}

/* What the server's work after the aggregations reads of its work before them. */
static void find_later(Splitter *splitter) {
  Builder *builder = splitter->cut.builder;
  const LocalList *locals = &splitter->cut.locals;
  const Node **readers = builder_allocate(builder, locals->count + 1, sizeof *readers);
  size_t count = 0;
  for (size_t i = 0; i < locals->count && !builder_failed(builder); i++) {
    splitter->waits = false;
    node_visit_references(locals->items[i].value, note_waiting, splitter, NULL);
    if (splitter->waits) readers[count++] = locals->items[i].value;
    if (splitter->waits || is_aggregation(locals->items[i].value))
      map_put(&splitter->waiting, locals->items[i].variable, splitter, builder->error);
  }
  if (builder_failed(builder)) return;
  readers[count++] = lambda_body(splitter->lambda).result;
  CaptureList reads = {0};
  const Node *all = node_struct(builder, readers, NULL, count);
  bool ok = all != NULL && captures_find(all, &reads, builder->error);
  for (size_t i = 0; ok && i < reads.count; i++)
    ok = map_get(&splitter->waiting, reads.items[i].variable) != NULL ||
         list_push(&splitter->later, reads.items[i], builder->error);
  memory_free(reads.items);
}

/* A function of one or two groups of captures. A group that is NULL is left out. */
static const Node *cut_part(Splitter *splitter, const Type *type,
                            const CaptureList *const groups[2], size_t kept_half,
                            const Node *wanted) {
  Cut *cut = &splitter->cut;
  Builder *builder = cut->builder;
  const Node *parameter = cut_open(cut, type);
  const Node *first = groups[1] != NULL ? build_select(builder, parameter, 0) : parameter;
  captures_bind(&cut->replay, groups[0],
                groups[1] != NULL ? build_select(builder, first, kept_half) : first);
  if (groups[1] != NULL)
    captures_bind(&cut->replay, groups[1], build_select(builder, parameter, 1));
  return cut_close(cut, cut_take(cut, wanted));
}

/* A function of the round's parameter `index`, and for the data also of what was broadcast. */
static const Node *cut_side(Splitter *splitter, size_t index, const Node *wanted) {
  Cut *cut = &splitter->cut;
  Builder *builder = cut->builder;
  const Variable *arguments = splitter->lambda->lambda.parameter;
  Capture own = {arguments, index, arguments->type->fields[index].type};
  const Node *parameter = cut_open(
      cut, index == 0 ? own.type
                      : type_pair(builder->types, own.type,
                                  captures_type(builder, &splitter->down.results), builder->error));
  captures_bind(&cut->replay, &(CaptureList){&own, 1, 1},
                index == 0 ? build_tuple(builder, parameter) : parameter);
  if (index == 1)
    captures_bind(&cut->replay, &splitter->down.results, build_select(builder, parameter, 1));
  return cut_close(cut, cut_take(cut, wanted));
}

static void cut_parts(Splitter *splitter, Bundle *form) {
  Builder *builder = splitter->cut.builder;
  const Node *kept = build_tuple(builder, captures_atom(builder, &splitter->bounds),
                                 captures_atom(builder, &splitter->later));
  const Node *sent = captures_atom(builder, &splitter->sent),
             *totals = captures_atom(builder, &splitter->up.results);
  const Node *outgoing = captures_atom(builder, &splitter->down.reads),
             *result = lambda_body(splitter->lambda).result;
  if (builder_failed(builder)) return;
  form->parts[SERVER_PREPARE] = cut_side(splitter, 0, build_tuple(builder, outgoing, kept));
  form->parts[BROADCAST] =
      cut_part(splitter, outgoing->type, (const CaptureList *[]){&splitter->down.reads, NULL}, 0,
               captures_atom(builder, &splitter->down.results));
  form->parts[CLIENT_WORK] = cut_side(splitter, 1, sent);
  form->parts[AGGREGATION] =
      cut_part(splitter, type_pair(builder->types, kept->type, sent->type, builder->error),
               (const CaptureList *[]){&splitter->bounds, &splitter->sent}, 0, totals);
  form->parts[SERVER_RESULT] =
      cut_part(splitter, type_pair(builder->types, kept->type, totals->type, builder->error),
               (const CaptureList *[]){&splitter->later, &splitter->up.results}, 1, result);
}

static const Node *with_zipped_results(Builder *builder, const Node *lambda) {
  Scope scope;
  const Node *all =
      build_call(builder, lambda, scope_open(builder, &scope, NULL, lambda->type->parameter));
  const Node *pair[2];
  for (size_t i = 0; i < 2; i++)
    pair[i] = build_placed(builder, build_select(builder, all, i), &placement_server);
  return scope_close(builder, &scope, build_struct_like(builder, lambda->type->result, pair));
}

static void refuse_relayed_keys(Builder *builder, const Stages *stages,
                                const Node *server_prepare) {
  const Node *cause = builder_failed(builder) ? NULL : node_search(server_prepare, is_broadcast);
  const ExchangeList *selects = &stages->stages.items[0].selects;
  if (cause != NULL && selects->count > 0)
    refuse_dependency(builder, selects->items[selects->count - 1].call, cause);
}

static void split(Builder *builder, const Node *lambda, Bundle *form) {
  const Stages *stages = round_stages(builder, lambda, form);
  round_check_one_trip(builder, stages);
  round_check_result(builder, stages, false);
  if (builder_failed(builder) || (lambda = with_zipped_results(builder, stages->lambda)) == NULL)
    return;
  Map drawn = {0};
  Splitter splitter = {{builder, locals_of(lambda), .drawn = &drawn}, .lambda = lambda};
  find_trip(&splitter, is_broadcast, &splitter.down);
  find_trip(&splitter, is_aggregation, &splitter.up);
  for (size_t i = 0; i < splitter.up.reads.count && !builder_failed(builder); i++) {
    Capture read = splitter.up.reads.items[i];
    CaptureList *list = read.type->kind == TYPE_FEDERATED ? &splitter.sent : &splitter.bounds;
    (void)list_push(list, read, builder->error);
  }
  find_later(&splitter);
  cut_parts(&splitter, form);
  refuse_relayed_keys(builder, stages, form->parts[SERVER_PREPARE]);
  CaptureList lists[] = {splitter.down.results, splitter.down.reads, splitter.up.results,
                         splitter.up.reads,     splitter.sent,       splitter.bounds,
                         splitter.later};
  for (size_t i = 0; i < COUNT_OF(lists); i++) memory_free(lists[i].items);
  map_destroy(&splitter.waiting);
  map_destroy(&drawn);
}

static const Node *join(Builder *builder, const Bundle *form) {
  const Node *const *parts = form->parts;
  Scope scope;
  const Node *pair =
      round_open(builder, &scope, form, parts[SERVER_PREPARE]->type->parameter->member,
                 parts[CLIENT_WORK]->type->parameter->fields[0].type->member);
  const Node *prepared = build_call(builder, parts[SERVER_PREPARE], build_select(builder, pair, 0));
  const Node *kept = build_select(builder, prepared, 1);
  const Node *value = build_call(builder, parts[BROADCAST], build_select(builder, prepared, 0));
  for (size_t part = CLIENT_WORK; part <= SERVER_RESULT; part++)
    value = build_call(
        builder, parts[part],
        build_tuple(builder, part == CLIENT_WORK ? build_select(builder, pair, 1) : kept, value));
  return scope_close(builder, &scope, value);
}

const BundleKind distribute_aggregate_form = {"distribute-aggregate",
                                              {"server_prepare", "server_to_client_broadcast",
                                               "client_work", "client_to_server_aggregation",
                                               "server_result"},
                                              5,
                                              check,
                                              split,
                                              join};
