#include "compiler/passes.h"

#include "compiler/expand.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "types/notation.h"

const Node *pass_call_dominant(Builder *builder, const Node *lambda) {
  Replay replay = {.builder = builder};
  lambda = replay_node(&replay, lambda);
  map_destroy(&replay.bindings);
  return lambda;
}

const Node *pass_drop_prints(Builder *builder, const Node *lambda) {
  if (lambda == NULL || !lambda->prints) return lambda;
  Replay replay = {.builder = builder, .drops_prints = true};
  lambda = replay_node(&replay, pass_call_dominant(builder, lambda));
  map_destroy(&replay.bindings);
  return lambda;
}

static const Type *normal_type(Builder *builder, const Type *type) {
  if (type == NULL || !type_contains(type, TYPE_FEDERATED)) return type;
  if (type->kind == TYPE_FEDERATED)
    return type_federated(builder->types, type->member, type->placement, type->placement->all_equal,
                          builder->error);
  if (type->kind != TYPE_STRUCT) return type;
  Field *fields = builder_allocate(builder, type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = (Field){type->fields[i].name, normal_type(builder, type->fields[i].type), 0};
  return builder_failed(builder) ? NULL
                                 : type_struct(builder->types, fields, type->count, builder->error);
}

/* A call carries its operands' types, so one that reads placed values is made anew. */
static const Node *normal_local(Replay *replay, const Node *node) {
  const Op *op = node_called_op(node);
  if (op == NULL || !type_contains(node->call.argument->type, TYPE_FEDERATED))
    return replay_node(replay, node);
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++)
    operands[i] = replay_node(replay, call_operand(node, i));
  replay->builder->span = node->span;
  if (op->kind == OP_IDENTITY)
    return build_conform(replay->builder, operands[0], normal_type(replay->builder, node->type),
                         "the value");
  if (op->type_at != NULL)
    return build_intrinsic_at(replay->builder, op, operands[0], node->type->placement);
  return build_intrinsic(replay->builder,
                         op == &op_federated_map_all_equal ? &op_federated_map : op, operands);
}

const Node *pass_normalize_all_equal(Builder *builder, const Node *lambda) {
  if ((lambda = pass_call_dominant(builder, lambda)) == NULL) return NULL;
  const Variable *old = lambda->lambda.parameter;
  Body body = lambda_body(lambda);
  Cut cut = {.builder = builder};
  const Node *parameter = cut_open(&cut, normal_type(builder, lambda->type->parameter));
  if (old != NULL) replay_bind(&cut.replay, old, parameter);
  for (size_t i = 0; i < body.count; i++)
    replay_bind(&cut.replay, body.locals[i].variable,
                normal_local(&cut.replay, body.locals[i].value));
  return cut_close(&cut, replay_node(&cut.replay, body.result));
}

static bool is_at_clients(const Node *node) {
  return type_holds_placement(node->type, &placement_clients);
}

static bool is_at_server(const Node *node) {
  return type_holds_placement(node->type, &placement_server);
}

const Node *pass_strip_placement(Builder *builder, const Node *lambda) {
  const Stages *stages = compile_plain_stages(builder, compile_expand(builder, lambda));
  if (stages == NULL) return NULL;
  lambda = stages->lambda;
  if (stages->sources.count > 0 ||
      (node_search(lambda, is_at_clients) != NULL && node_search(lambda, is_at_server) != NULL))
    return builder_fail(builder, "placement",
                        "placements can be stripped only from a function that works in one place "
                        "and loads no placed data, not from %s",
                        type_label(lambda->type).text);
  Cut cut = {.builder = builder, .locals = stages_locals(builder, stages, true)};
  const Type *type = lambda->type;
  const Node *parameter =
      cut_open(&cut, type->parameter != NULL ? type_stripped(builder, type->parameter) : NULL);
  if (parameter != NULL) stages_bind(&cut.replay, stages->inputs.items, type->parameter, parameter);
  return cut_close(&cut, cut_take(&cut, stages_atom(builder, stages->outputs.items, type->result)));
}
