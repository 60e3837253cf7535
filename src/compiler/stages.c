#include "compiler/stages.h"

#include "ir/walk.h"

typedef struct {
  Builder *builder;
  Stages *stages;
  Replay replay; /* from the program's variables to stripped atoms */
  Scope scope;   /* holds every local, in order */
  size_t homed;  /* how many of those have a home */
} Splitter;

/* ---- Which programs can be cut ---- */

static bool is_plain_data(const Type *type) {
  if (type->kind == TYPE_FEDERATED)
    return type_is_local(type->member) &&
           (type_is_at(type, &placement_clients) ||
            (type_is_at(type, &placement_server) && type->all_equal));
  if (type->kind != TYPE_STRUCT || type_is_local(type)) return type_is_local(type);
  for (size_t i = 0; i < type->count; i++)
    if (!is_plain_data(type->fields[i].type)) return false;
  return true;
}

static bool is_plain_function(const Type *type, bool placed) {
  const Type *parameter = type->parameter;
  if (placed) return (parameter == NULL || is_plain_data(parameter)) && is_plain_data(type->result);
  return (parameter == NULL || type_is_local(parameter)) && type_is_local(type->result);
}

static bool is_plain_lambda(const Node *lambda, bool placed);

static bool is_plain_local(const Node *node, bool placed) {
  if (!(placed ? is_plain_data(node->type) : type_is_local(node->type))) return false;
  if (node->kind != NODE_CALL) return true;
  const Node *function = node->call.function;
  if (function->kind != NODE_INTRINSIC)
    return function->kind == NODE_EXTERNAL && is_plain_function(function->type, false);
  for (size_t i = 0; i < op_parameter_count(function->op); i++) {
    const Node *operand = call_operand(node, i);
    if (operand->kind == NODE_LAMBDA ? !is_plain_lambda(operand, false)
                                     : !is_plain_data(operand->type))
      return false;
  }
  return true;
}

static bool is_plain_lambda(const Node *lambda, bool placed) {
  Body body = lambda_body(lambda);
  for (size_t i = 0; i < body.count; i++)
    if (!is_plain_local(body.locals[i].value, placed)) return false;
  return is_plain_function(lambda->type, placed);
}

bool stages_possible(const Node *lambda) {
  return lambda->kind == NODE_LAMBDA && is_plain_lambda(lambda, true);
}

const Type *type_stripped(Builder *builder, const Type *type) {
  if (builder_failed(builder)) return NULL;
  if (type->kind == TYPE_FEDERATED) return type->member;
  if (!type_contains(type, TYPE_FEDERATED)) return type;
  Field *fields = builder_allocate(builder, type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = (Field){type->fields[i].name, type_stripped(builder, type->fields[i].type), 0};
  return builder_failed(builder) ? NULL
                                 : type_struct(builder->types, fields, type->count, builder->error);
}

/* ---- Homes ---- */

static void join_homes(Home *home, Home other) {
  home->at_clients = home->at_clients || other.at_clients;
  if (other.stage <= home->stage) return;
  home->stage = other.stage;
  home->cause = other.cause;
}

typedef struct {
  const Stages *stages;
  Home home;
} Join;

static bool join_variable(void *state, const Variable *variable, Error *error) {
  (void)error;
  Join *join = state;
  const Home *home = map_get(&join->stages->homes, variable);
  if (home != NULL) join_homes(&join->home, *home);
  return true;
}

Home stages_home(const Stages *stages, const Node *node) {
  Join join = {.stages = stages};
  node_visit_references(node, join_variable, &join, NULL);
  return join.home;
}

static bool reach_stage(Splitter *splitter, size_t stage) {
  while (splitter->stages->stages.count <= stage)
    if (!list_push(&splitter->stages->stages, (Stage){0}, splitter->builder->error)) return false;
  return true;
}

static bool set_home(Splitter *splitter, const Variable *variable, Home home) {
  Builder *builder = splitter->builder;
  Home *kept = builder_allocate(builder, 1, sizeof *kept);
  if (kept == NULL) return false;
  *kept = home;
  return reach_stage(splitter, home.stage) &&
         map_put(&splitter->stages->homes, variable, kept, builder->error);
}

/* Gives each new local the earliest home that it can have. */
static void home_locals(Splitter *splitter, bool at_clients) {
  while (splitter->homed < splitter->scope.locals.count && !builder_failed(splitter->builder)) {
    Local local = splitter->scope.locals.items[splitter->homed++];
    Home home = stages_home(splitter->stages, local.value);
    home.at_clients = home.at_clients || at_clients;
    set_home(splitter, local.variable, home);
  }
}

/* ---- Flattening ---- */

static const Node *add_inputs(Splitter *splitter, const Type *type) {
  Builder *builder = splitter->builder;
  const Node **leaves = builder_allocate(builder, type->leaf_count + 1, sizeof *leaves);
  for (size_t i = 0; i < type->leaf_count && !builder_failed(builder); i++) {
    const Type *leaf = type_leaf(type, i);
    const Variable *variable = variable_create(builder, NULL, type_stripped(builder, leaf));
    Port port = {leaf, node_reference(builder, variable), {.at_clients = type_varies(leaf)}};
    leaves[i] = port.atom;
    if (set_home(splitter, variable, port.home))
      (void)list_push(&splitter->stages->inputs, port, builder->error);
  }
  return build_from_leaves(builder, type, leaves);
}

static ExchangeList *list_for(Stage *stage, OpKind kind) {
  if (kind == OP_FEDERATED_SELECT) return &stage->selects;
  bool aggregation = kind == OP_FEDERATED_AGGREGATE || kind == OP_FEDERATED_COLLECT;
  return aggregation ? &stage->aggregations : &stage->broadcasts;
}

static const Node *add_exchange(Splitter *splitter, Exchange exchange) {
  Builder *builder = splitter->builder;
  const Op *op = node_called_op(exchange.call);
  bool select = op->kind == OP_FEDERATED_SELECT;
  Home home = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    Home operand = stages_home(splitter->stages, exchange.operands[i]);
    if (select && operand.at_clients) operand = (Home){true, operand.stage + 1, exchange.call};
    join_homes(&home, operand);
  }
  if (!reach_stage(splitter, home.stage)) return NULL;
  const Node *result = exchange.operands[0];
  if (op->kind != OP_FEDERATED_BROADCAST && op->kind != OP_FEDERATED_VALUE) {
    exchange.result = variable_create(builder, NULL, exchange.call->type->member);
    result = node_reference(builder, exchange.result);
    set_home(splitter, exchange.result,
             select ? (Home){true, home.stage, home.cause}
                    : (Home){false, home.stage + 1, exchange.call});
  }
  ExchangeList *list = list_for(&splitter->stages->stages.items[home.stage], op->kind);
  return !builder_failed(builder) && list_push(list, exchange, builder->error) ? result : NULL;
}

static const Node *strip_call(Splitter *splitter, const Node *call) {
  Builder *builder = splitter->builder;
  const Op *op = node_called_op(call);
  Exchange exchange = {.call = call};
  for (size_t i = 0; i < op_parameter_count(op); i++)
    exchange.operands[i] = replay_node(&splitter->replay, call_operand(call, i));
  if (builder_failed(builder)) return NULL;
  switch (op->kind) {
  case OP_FEDERATED_EVAL:
  case OP_FEDERATED_MAP: return build_call(builder, exchange.operands[0], exchange.operands[1]);
  case OP_IDENTITY:
  case OP_FEDERATED_ZIP: return exchange.operands[0];
  case OP_FEDERATED_VALUE:
    if (type_is_at(call->type, &placement_server)) return exchange.operands[0];
    return add_exchange(splitter, exchange);
  default: return add_exchange(splitter, exchange);
  }
}

static const Node *strip_local(Splitter *splitter, const Node *node) {
  Builder *builder = splitter->builder;
  if (!type_contains(node->type, TYPE_FEDERATED)) return replay_node(&splitter->replay, node);
  if (node->kind == NODE_EXTERNAL)
    return list_push(&splitter->stages->sources, node, builder->error)
               ? add_inputs(splitter, node->type)
               : NULL;
  builder->span = node->span;
  const Node *member = strip_call(splitter, node);
  OpKind kind = node_called_op(node)->kind;
  home_locals(splitter,
              (kind == OP_FEDERATED_MAP || kind == OP_FEDERATED_EVAL) && type_varies(node->type));
  return build_conform(builder, member, type_stripped(builder, node->type), "the member");
}

static void add_outputs(Splitter *splitter, const Type *type, const Node *atom) {
  Builder *builder = splitter->builder;
  for (size_t i = 0; i < type->count; i++)
    add_outputs(splitter, type->fields[i].type, build_select(builder, atom, i));
  if (type->kind == TYPE_STRUCT || builder_failed(builder)) return;
  Port port = {type, atom, stages_home(splitter->stages, atom)};
  (void)list_push(&splitter->stages->outputs, port, builder->error);
}

static void flatten(Splitter *splitter, const Node *lambda) {
  Replay *replay = &splitter->replay;
  Body body = lambda_body(lambda);
  if (lambda->lambda.parameter != NULL)
    replay_bind(replay, lambda->lambda.parameter, add_inputs(splitter, lambda->type->parameter));
  for (size_t i = 0; i < body.count && !builder_failed(splitter->builder); i++) {
    replay_bind(replay, body.locals[i].variable, strip_local(splitter, body.locals[i].value));
    home_locals(splitter, false);
  }
  add_outputs(splitter, lambda->type->result, replay_node(replay, body.result));
}

/* ---- Putting client work off ---- */

typedef struct {
  const Stages *stages;
  Map *demands; /* variable to the Stage that first reads it */
  size_t stage;
} Demand;

static bool demand_variable(void *state, const Variable *variable, Error *error) {
  const Demand *demand = state;
  Stage *stage = &demand->stages->stages.items[demand->stage];
  const Stage *earlier = map_get(demand->demands, variable);
  return (earlier != NULL && earlier <= stage) || map_put(demand->demands, variable, stage, error);
}

static bool demand(Splitter *splitter, Map *demands, const Node *node, size_t stage) {
  return node_visit_references(node, demand_variable, &(Demand){splitter->stages, demands, stage},
                               splitter->builder->error);
}

static bool demand_exchanges(Splitter *splitter, Map *demands, const ExchangeList *exchanges,
                             size_t stage) {
  for (size_t i = 0; i < exchanges->count; i++)
    for (size_t j = 0; j < MAX_PARAMETERS; j++)
      if (!demand(splitter, demands, exchanges->items[i].operands[j], stage)) return false;
  return true;
}

static bool demand_roots(Splitter *splitter, Map *demands) {
  const Stages *stages = splitter->stages;
  bool ok = true;
  for (size_t i = 0; ok && i < stages->outputs.count; i++)
    ok = demand(splitter, demands, stages->outputs.items[i].atom,
                stages->outputs.items[i].home.stage);
  for (size_t i = 0; ok && i < stages->stages.count; i++) {
    const Stage *stage = &stages->stages.items[i];
    ok = demand_exchanges(splitter, demands, &stage->broadcasts, i) &&
         demand_exchanges(splitter, demands, &stage->selects, i > 0 ? i - 1 : 0) &&
         demand_exchanges(splitter, demands, &stage->aggregations, i);
  }
  return ok;
}

/* Deals out the locals that something reads, and those that print. */
static bool deal_locals(Splitter *splitter) {
  Stages *stages = splitter->stages;
  const Local *locals = splitter->scope.locals.items;
  Map demands = {0};
  bool ok = demand_roots(splitter, &demands);
  for (size_t i = splitter->scope.locals.count; ok && i-- > 0;) {
    const Stage *reader = map_get(&demands, locals[i].variable);
    if (reader == NULL && !locals[i].value->prints) continue;
    Home *home = map_get(&stages->homes, locals[i].variable);
    if (reader != NULL && home->at_clients) home->stage = (size_t)(reader - stages->stages.items);
    ok = demand(splitter, &demands, locals[i].value, home->stage);
  }
  for (size_t i = 0; ok && i < splitter->scope.locals.count; i++) {
    if (map_get(&demands, locals[i].variable) == NULL && !locals[i].value->prints) continue;
    const Home *home = map_get(&stages->homes, locals[i].variable);
    Stage *stage = &stages->stages.items[home->stage];
    LocalList *list = home->at_clients ? &stage->clients : &stage->server;
    ok = list_push(list, locals[i], splitter->builder->error);
  }
  map_destroy(&demands);
  return ok;
}

static void stages_release(void *object) {
  Stages *stages = object;
  for (size_t i = 0; i < stages->stages.count; i++) {
    Stage *stage = &stages->stages.items[i];
    memory_free(stage->server.items);
    memory_free(stage->broadcasts.items);
    memory_free(stage->selects.items);
    memory_free(stage->clients.items);
    memory_free(stage->aggregations.items);
  }
  memory_free(stages->stages.items);
  memory_free((void *)stages->sources.items);
  memory_free(stages->inputs.items);
  memory_free(stages->outputs.items);
  map_destroy(&stages->homes);
}

const Stages *compile_stages(Builder *builder, const Node *lambda) {
  Stages *stages = builder_allocate(builder, 1, sizeof *stages);
  if (stages == NULL || !arena_adopt(builder->arena, stages_release, stages, builder->error))
    return NULL;
  stages->lambda = lambda;
  Span span = builder->span;
  Splitter splitter = {.builder = builder, .stages = stages, .replay.builder = builder};
  scope_open(builder, &splitter.scope, NULL, NULL);
  if (reach_stage(&splitter, 0)) flatten(&splitter, lambda);
  if (!builder_failed(builder)) deal_locals(&splitter);
  scope_close(builder, &splitter.scope, node_struct(builder, NULL, NULL, 0));
  map_destroy(&splitter.replay.bindings);
  builder->span = span;
  return builder_failed(builder) ? NULL : stages;
}

const Stages *compile_plain_stages(Builder *builder, const Node *lambda) {
  if (builder_failed(builder)) return NULL;
  if (stages_possible(lambda)) return compile_stages(builder, lambda);
  builder_fail(builder, "form", "this program cannot be cut into stages");
  return builder_hint(builder, "it must take and give no function, use only CLIENTS and SERVER, "
                               "and pass no placed value to an external function");
}

/* ---- Reading stages ---- */

Exchange exchange_as_written(const Local *local) {
  Exchange exchange = {.call = local->value, .result = local->variable};
  for (size_t i = 0; i < op_parameter_count(node_called_op(local->value)); i++)
    exchange.operands[i] = call_operand(local->value, i);
  return exchange;
}

LocalList stages_locals(Builder *builder, const Stages *stages, bool with_clients) {
  LocalList all = {0};
  for (size_t i = 0; i < stages->stages.count; i++)
    all.capacity += stages->stages.items[i].server.count + stages->stages.items[i].clients.count;
  all.items = builder_allocate(builder, all.capacity + 1, sizeof(Local));
  for (size_t i = 0; all.items != NULL && i < stages->stages.count; i++) {
    const Stage *stage = &stages->stages.items[i];
    for (size_t j = 0; j < stage->server.count; j++)
      all.items[all.count++] = stage->server.items[j];
    for (size_t j = 0; with_clients && j < stage->clients.count; j++)
      all.items[all.count++] = stage->clients.items[j];
  }
  return all;
}

const Node *stages_atom(Builder *builder, const Port *ports, const Type *type) {
  const Node **leaves = builder_allocate(builder, type->leaf_count + 1, sizeof *leaves);
  for (size_t i = 0; leaves != NULL && i < type->leaf_count; i++) leaves[i] = ports[i].atom;
  return build_from_leaves(builder, type, leaves);
}

void stages_bind(Replay *replay, const Port *inputs, const Type *type, const Node *members) {
  if (type->kind != TYPE_STRUCT) replay_bind(replay, inputs->atom->reference, members);
  for (size_t i = 0; i < type->count; i++)
    stages_bind(replay, inputs + type->fields[i].first_leaf, type->fields[i].type,
                build_select(replay->builder, members, i));
}
