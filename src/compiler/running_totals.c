#include "compiler/running_totals.h"

#include "ir/op.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor.h"

enum { SEQUENCE, START, STEP }; /* the operands of sequence_reduce */

typedef struct {
  const Variable *variable; /* or NULL, if the atom is not part of one */
  size_t index;
} Leaf;

static Leaf leaf_of(const Node *atom) {
  Leaf leaf = {0};
  const Node *root = selection_root(atom, &leaf.index);
  if (root->kind == NODE_REFERENCE) leaf.variable = root->reference;
  return leaf;
}

/* The atom that is one leaf of another, or NULL if that is part of a reference. */
static const Node *atom_at(const Node *atom, size_t index) {
  while (atom->kind == NODE_STRUCT) {
    size_t field = atom->type->count - 1;
    while (atom->type->fields[field].first_leaf > index) field--;
    index -= atom->type->fields[field].first_leaf;
    atom = atom->fields[field];
  }
  return atom->type->kind == TYPE_TENSOR ? atom : NULL;
}

/* The call whose result the atom is, or is a part of. */
static const Node *find_call(Body body, const Node *atom, const Op *op) {
  return atom != NULL ? body_call(body, leaf_of(atom).variable, op) : NULL;
}

static size_t count_reads(const Node *node, Leaf leaf) {
  size_t count = 0;
  switch (node->kind) {
  case NODE_REFERENCE:
  case NODE_SELECTION: {
    Leaf first = leaf_of(node);
    return first.variable == leaf.variable && leaf.index - first.index < node->type->leaf_count;
  }
  case NODE_LAMBDA: return count_reads(node->lambda.body, leaf);
  case NODE_CALL: return node->call.argument != NULL ? count_reads(node->call.argument, leaf) : 0;
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++)
      count += count_reads(node->block.locals[i].value, leaf);
    return count + count_reads(node->block.result, leaf);
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++) count += count_reads(node->fields[i], leaf);
    return count;
  default: return 0;
  }
}

/* Whether the loop's step adds a scatter to that leaf of its carry, and has no other use for it. */
static bool only_scatters(const Node *step, size_t index) {
  Body body = lambda_body(step);
  const Node *next = atom_at(body.result, index), *sum = find_call(body, next, &op_add);
  if (sum == NULL) return false;
  Leaf old = leaf_of(call_operand(sum, 0));
  return old.variable == step->lambda.parameter && old.index == index &&
         find_call(body, call_operand(sum, 1), &op_scatter_add) != NULL &&
         count_reads(step, old) == 1 && count_reads(step, leaf_of(next)) == 1;
}

/* Whether the call adds a loop's result to a total from which that loop could start. Sums of
 * float32 would round noticeably otherwise than they are written. */
static bool can_run_on(const Node *lambda, const Node *call) {
  if (node_called_op(call) != &op_add ||
      !dtype_in(call->type->shape.dtype, DTYPES_INTEGER | 1U << DTYPE_FLOAT64))
    return false;
  const Node *total = call_operand(call, 0), *own = call_operand(call, 1);
  if (leaf_of(total).variable != lambda->lambda.parameter || total->type != own->type ||
      !total->type->known)
    return false;
  Body body = lambda_body(lambda);
  const Node *loop = find_call(body, own, &op_sequence_reduce);
  if (loop == NULL) return false;
  const Node *start = atom_at(call_operand(loop, START), leaf_of(own).index);
  return (find_call(body, start, &op_zeros) != NULL ||
          find_call(body, start, &op_zeros_like) != NULL) &&
         only_scatters(call_operand(loop, STEP), leaf_of(own).index) &&
         count_reads(lambda, leaf_of(own)) == 1;
}

typedef LIST(const Node *) Sums;

/* The local's call, which starts from the total of each of those sums that adds its result. */
static const Node *replay_loop(Replay *replay, Local local, const Sums *sums) {
  Builder *builder = replay->builder;
  const Node *operands[] = {replay_node(replay, call_operand(local.value, SEQUENCE)),
                            replay_node(replay, call_operand(local.value, START)),
                            replay_node(replay, call_operand(local.value, STEP))};
  const Node **starts = build_leaves(builder, operands[START]);
  if (starts == NULL) return NULL;
  for (size_t i = 0; i < sums->count; i++) {
    Leaf own = leaf_of(call_operand(sums->items[i], 1));
    if (own.variable == local.variable)
      starts[own.index] = replay_node(replay, call_operand(sums->items[i], 0));
  }
  operands[START] = build_from_leaves(builder, operands[START]->type, starts);
  builder->span = local.value->span;
  return build_intrinsic(builder, &op_sequence_reduce, operands);
}

static const Node *replay_local(Replay *replay, Local local, const Sums *sums) {
  for (size_t i = 0; i < sums->count; i++) {
    const Node *own = call_operand(sums->items[i], 1);
    if (sums->items[i] == local.value) return replay_node(replay, own);
    if (leaf_of(own).variable == local.variable) return replay_loop(replay, local, sums);
  }
  return replay_node(replay, local.value);
}

const Node *compile_running_totals(Builder *builder, const Node *lambda) {
  if (builder_failed(builder)) return NULL;
  Body body = lambda_body(lambda);
  Sums sums = {0};
  for (size_t i = 0; i < body.count && !builder_failed(builder); i++)
    if (can_run_on(lambda, body.locals[i].value))
      (void)list_push(&sums, body.locals[i].value, builder->error);
  if (sums.count == 0) return builder_failed(builder) ? NULL : lambda;
  Scope scope;
  Replay replay = {.builder = builder};
  replay_bind(&replay, lambda->lambda.parameter,
              scope_open(builder, &scope, NULL, lambda->type->parameter));
  for (size_t i = 0; i < body.count; i++)
    replay_bind(&replay, body.locals[i].variable, replay_local(&replay, body.locals[i], &sums));
  const Node *result = scope_close(builder, &scope, replay_node(&replay, body.result));
  map_destroy(&replay.bindings);
  memory_free((void *)sums.items);
  return result;
}
