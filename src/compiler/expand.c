#include "compiler/expand.h"

#include "compiler/autodiff.h"
#include "ir/op.h"
#include "ir/walk.h"

/* What an operation expands into may call operations that expand in turn, so it is built aside and
 * replayed. */
static const Node *expand_op(Replay *replay, const Op *op, const Node *argument) {
  Builder *builder = replay->builder;
  const Node *const *operands = op_parameter_count(op) == 1 ? &argument : argument->fields;
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Node *lambda = scope_close(builder, &scope, op->expand(builder, op, operands));
  return replay_inline(replay, lambda, NULL);
}

/* The functions in the argument are expanded by now, so an inner `grad` goes first. */
static const Node *expand_call(Replay *replay, const Node *function, const Node *argument) {
  Builder *builder = replay->builder;
  const Op *op = function->kind == NODE_INTRINSIC ? function->op : NULL;
  if (op == NULL || (op->kind != OP_GRAD && op->expand == NULL))
    return build_call(builder, function, argument);
  const Node *result = op->kind == OP_GRAD
                           ? build_gradient(builder, argument->fields[0], argument->fields[1])
                           : expand_op(replay, op, argument);
  return build_conform(builder, result, function->type->result, op->name);
}

static bool has_custom_gradient(const Node *node) {
  return node->kind == NODE_INTRINSIC && node->op->kind == OP_CUSTOM_GRADIENT;
}

static const Node *drop_custom_gradient(Replay *replay, const Node *function,
                                        const Node *argument) {
  return has_custom_gradient(function) ? argument->fields[0]
                                       : build_call(replay->builder, function, argument);
}

static const Node *replay_once(Replay replay, const Node *lambda) {
  const Node *result = replay_node(&replay, lambda);
  map_destroy(&replay.bindings);
  return result;
}

const Node *compile_expand(Builder *builder, const Node *lambda) {
  /* The first pass turns operations that are passed as functions into calls, which the second can
   * see. */
  lambda = replay_once((Replay){.builder = builder}, lambda);
  lambda = replay_once((Replay){.builder = builder, .call = expand_call}, lambda);
  if (lambda == NULL || node_search(lambda, has_custom_gradient) == NULL) return lambda;
  return replay_once((Replay){.builder = builder, .call = drop_custom_gradient}, lambda);
}
