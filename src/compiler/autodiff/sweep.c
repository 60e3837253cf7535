/* Reverse mode: one walk forward over a body's locals, and one back. */
#include "compiler/autodiff/sweep.h"

#include "compiler/autodiff.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor.h"

static Strands result_strands(Sweep *sweep, const Local *local) {
  return strands_of(&sweep->activity, part_of_variable(&sweep->activity, local->variable));
}

static bool is_active(Sweep *sweep, const Local *local) {
  Strands strands = result_strands(sweep, local);
  for (size_t i = 0; i < strands.count; i++)
    if (strand_is_active(strands.items[i])) return true;
  return false;
}

static bool has_cotangent(Sweep *sweep, const Local *local) {
  Strands strands = result_strands(sweep, local);
  for (size_t i = 0; i < strands.count; i++)
    if (strands.items[i]->cotangent != NULL) return true;
  return false;
}

static Span span_of(const Local *local, Span outer) {
  return local->value->span.source != NULL ? local->value->span : outer;
}

const Node *sweep_forward(Sweep *sweep, const Node *lambda, const Node *argument) {
  Builder *builder = sweep->builder;
  if (argument != NULL) replay_bind(&sweep->replay, lambda->lambda.parameter, argument);
  Body body = lambda_body(lambda);
  Span outer = builder->span;
  for (size_t i = 0; i < body.count && !builder_failed(builder); i++) {
    const Local *local = &body.locals[i];
    const Op *op = node_called_op(local->value);
    bool carries = op != NULL && (op->kind == OP_REDUCE || op->kind == OP_SCAN);
    builder->span = span_of(local, outer);
    const Node *value = map_get(&sweep->products, local->variable);
    if (value == NULL)
      value = carries && is_active(sweep, local) ? loop_forward(sweep, local)
                                                 : replay_node(&sweep->replay, local->value);
    replay_bind(&sweep->replay, local->variable, value);
  }
  builder->span = outer;
  return replay_node(&sweep->replay, body.result);
}

static void tensor_backward(Sweep *sweep, const Local *local, const Op *op) {
  const Part *result = part_of_variable(&sweep->activity, local->variable);
  const Node *operands[MAX_PARAMETERS] = {0};
  size_t count = op_parameter_count(op);
  for (size_t i = 0; i < count; i++)
    operands[i] = replay_node(&sweep->replay, call_operand(local->value, i));
  bool takes_scalar = op->element != ELEMENT_NONE || op == &op_reduce_sum;
  Backward backward = {sweep->builder, op, operands, strand_value(sweep, result),
                       takes_scalar ? result->cotangent : cotangent_full(sweep, result)};
  for (size_t i = 0; i < count; i++) {
    if (op->parameters[i].kind != PARAMETER_VALUE) continue;
    Part *operand = part_of(&sweep->activity, call_operand(local->value, i));
    if (operand != NULL && strand_is_active(operand))
      cotangent_add(sweep, operand, op->gradient(&backward, i));
  }
}

static void rearrangement_backward(Sweep *sweep, const Local *local, const Op *op) {
  Builder *builder = sweep->builder;
  Strands results = result_strands(sweep, local);
  Strands operands =
      strands_of(&sweep->activity, part_of(&sweep->activity, local->value->call.argument));
  for (size_t i = 0; i < operands.count; i++) {
    if (results.items[i]->cotangent == NULL) continue;
    const Node *cotangent = cotangent_full(sweep, results.items[i]);
    if (op == &op_sequence_reverse) cotangent = call_op(builder, op, cotangent);
    if (op == &op_stack) cotangent = call_op(builder, &op_unstack, cotangent);
    /* A stack of no elements does not know their sizes. */
    if (op == &op_unstack)
      cotangent = call_op(builder, &op_reshape_like, call_op(builder, &op_stack, cotangent),
                          strand_value(sweep, operands.items[i]));
    cotangent_add(sweep, operands.items[i], cotangent);
  }
}

static void custom_backward(Sweep *sweep, const Local *local) {
  Builder *builder = sweep->builder;
  const Node *backward = call_operand(local->value, 2);
  const Node **leaves = build_leaves(builder, cotangents_full(sweep, result_strands(sweep, local)));
  const Node *cotangent =
      build_conform(builder, build_from_leaves(builder, local->value->type, leaves),
                    backward->type->parameter, "a cotangent");
  leaves = build_leaves(builder, replay_inline(&sweep->replay, backward, cotangent));
  Strands operands =
      strands_of(&sweep->activity, part_of(&sweep->activity, call_operand(local->value, 1)));
  for (size_t i = 0; leaves != NULL && i < operands.count; i++)
    cotangent_add(sweep, operands.items[i], leaves[i]);
}

static void refuse(Builder *builder, const Op *op) {
  builder_fail(builder, "gradient", "grad cannot cross %s",
               op != NULL ? op->name : "a call of an external function");
  builder_hint(builder, "%s, or treat the result as a constant with stop_gradient",
               op != NULL && op->kind == OP_WHILE
                   ? "loop over a sequence instead, as with `for` or sequence_reduce"
                   : "write it with tensor operations, give it a custom_gradient");
}

static void local_backward(Sweep *sweep, const Local *local) {
  const Op *op = node_called_op(local->value);
  OpKind kind = op != NULL ? op->kind : OP_LOCAL;
  if (kind == OP_TENSOR)
    tensor_backward(sweep, local, op);
  else if (kind == OP_IF)
    if_backward(sweep, local);
  else if (kind == OP_MAP || kind == OP_REDUCE || kind == OP_SCAN)
    loop_backward(sweep, local);
  else if (kind == OP_CUSTOM_GRADIENT)
    custom_backward(sweep, local);
  else if (op_rearranges(op))
    rearrangement_backward(sweep, local, op);
  else
    refuse(sweep->builder, op);
}

/* The same place, marked as the way back through the local. */
static Span backward_span(Builder *builder, const Local *local, Span outer) {
  Span span = span_of(local, outer);
  const Op *op = node_called_op(local->value);
  if (span.source == NULL || op == NULL) return span;
  Source *marked = arena_copy(builder->arena, span.source, 1, sizeof *marked, builder->error);
  if (marked != NULL) marked->gradient_of = op->name;
  span.source = marked;
  return span;
}

void sweep_backward(Sweep *sweep, const Node *lambda) {
  Builder *builder = sweep->builder;
  Body body = lambda_body(lambda);
  Span outer = builder->span;
  for (size_t i = body.count; i-- > 0 && !builder_failed(builder);) {
    builder->span = span_of(&body.locals[i], outer);
    if (!has_cotangent(sweep, &body.locals[i])) continue;
    builder->span = backward_span(builder, &body.locals[i], outer);
    if (!builder_failed(builder)) local_backward(sweep, &body.locals[i]);
  }
  builder->span = outer;
}

static const Node *differentiate(Sweep *sweep, const Node *lambda, const Node *x) {
  Builder *builder = sweep->builder;
  Activity *activity = &sweep->activity;
  x = build_conform(builder, x, lambda->type->parameter, "the argument of grad");
  if (x == NULL || !activity_analyze(activity, lambda)) return NULL;
  const Node *value = sweep_forward(sweep, lambda, x);
  Part *loss = loss_part(part_of(activity, lambda_body(lambda).result));
  if (loss == NULL) return NULL;
  cotangent_add(sweep, loss, build_scalar(builder, loss->type->shape.dtype, 1));
  sweep_backward(sweep, lambda);
  Strands strands = strands_of(activity, part_of_variable(activity, lambda->lambda.parameter));
  const Node **leaves = build_leaves(builder, cotangents_full(sweep, strands));
  return build_tuple(builder, value, build_from_leaves(builder, x->type, leaves));
}

const Node *build_gradient(Builder *builder, const Node *lambda, const Node *x) {
  if (builder_failed(builder)) return NULL;
  Sweep sweep = {builder, .activity = {.builder = builder}, .replay = {.builder = builder}};
  const Node *result = differentiate(&sweep, lambda, x);
  activity_destroy(&sweep.activity);
  map_destroy(&sweep.replay.bindings);
  map_destroy(&sweep.saved);
  return result;
}
