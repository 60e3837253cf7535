#include "ir/builder.h"
#include "ir/op.h"

/* Inlining nests as deep as lambdas call one another, which node depth does not bound. */
enum { MAX_REPLAY_NESTING = 4 * MAX_NODE_DEPTH };

bool replay_bind(Replay *replay, const Variable *variable, const Node *atom) {
  Builder *builder = replay->builder;
  return !builder_failed(builder) &&
         map_put(&replay->bindings, variable, (void *)atom, builder->error);
}

const Node *replay_inline(Replay *replay, const Node *lambda, const Node *argument) {
  if (builder_failed(replay->builder)) return NULL;
  if (lambda->lambda.parameter != NULL && !replay_bind(replay, lambda->lambda.parameter, argument))
    return NULL;
  return replay_node(replay, lambda->lambda.body);
}

static const Node *replay_lambda(Replay *replay, const Node *node) {
  const Variable *old = node->lambda.parameter;
  Scope scope;
  const Node *parameter =
      scope_open(replay->builder, &scope, old != NULL ? old->name : NULL, node->type->parameter);
  return scope_close(replay->builder, &scope, replay_inline(replay, node, parameter));
}

static const Node *replay_call(Replay *replay, const Node *node) {
  Builder *builder = replay->builder;
  const Node *function = node->call.function, *argument = node->call.argument;
  /* A lambda that is called where it stands need not be built first. */
  bool direct = function->kind == NODE_LAMBDA;
  if (!direct) function = replay_node(replay, function);
  if (argument != NULL) argument = replay_node(replay, argument);
  if (builder_failed(builder)) return NULL;
  if (direct) return replay_inline(replay, function, call_argument(builder, function, argument));
  if (replay->drops_prints && function->kind == NODE_INTRINSIC && function->op->prints)
    return node_struct(builder, NULL, NULL, 0);
  if (replay->call == NULL || function->kind == NODE_LAMBDA)
    return build_call(builder, function, argument);
  argument = call_argument(builder, function, argument);
  return builder_failed(builder) ? NULL : replay->call(replay, function, argument);
}

static const Node *replay_block(Replay *replay, const Node *node) {
  for (size_t i = 0; i < node->block.count; i++) {
    const Local *local = &node->block.locals[i];
    if (!replay_bind(replay, local->variable, replay_node(replay, local->value))) return NULL;
  }
  return replay_node(replay, node->block.result);
}

static const Node *replay_struct(Replay *replay, const Node *node) {
  const Node **fields = builder_allocate(replay->builder, node->type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < node->type->count; i++)
    fields[i] = replay_node(replay, node->fields[i]);
  return build_struct_like(replay->builder, node->type, fields);
}

/* Captures go by leaves, so a value that has none must not refer to anything. */
static const Node *build_empty(Replay *replay, const Node *node) {
  return build_from_leaves(replay->builder, node->type, &node);
}

static const Node *replay_kind(Replay *replay, const Node *node) {
  switch (node->kind) {
  case NODE_REFERENCE: {
    const Node *bound = map_get(&replay->bindings, node->reference);
    if (bound == NULL && node->type->leaf_count == 0) return build_empty(replay, node);
    return bound != NULL ? bound : node;
  }
  case NODE_LAMBDA: return replay_lambda(replay, node);
  case NODE_CALL: return replay_call(replay, node);
  case NODE_BLOCK: return replay_block(replay, node);
  case NODE_STRUCT: return replay_struct(replay, node);
  case NODE_SELECTION:
    if (node->type->leaf_count == 0) return build_empty(replay, node);
    return build_select(replay->builder, replay_node(replay, node->selection.source),
                        node->selection.index);
  case NODE_INTRINSIC:
  case NODE_EXTERNAL:
    return node->type->kind == TYPE_FUNCTION ? node : build_local(replay->builder, node);
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_PLACEMENT: break;
  }
  return node;
}

const Node *replay_node(Replay *replay, const Node *node) {
  Builder *builder = replay->builder;
  if (!builder_spend(builder, 1)) return NULL;
  if (builder->nesting == MAX_REPLAY_NESTING)
    return builder_fail(builder, "limit", "calls nest more than %d deep", MAX_REPLAY_NESTING);
  Span outer = builder->span;
  if (node->span.source != NULL) builder->span = node->span;
  builder->nesting++;
  const Node *result = replay_kind(replay, node);
  builder->nesting--;
  builder->span = outer;
  return result;
}
