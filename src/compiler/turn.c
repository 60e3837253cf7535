/* A tensor that a body transposes takes that order, and so does whatever meets it element by
 * element, such as its gradient and its momentum. The new body works on the turned tensors. It
 * turns one back for any other reader, and those that nothing reads are dropped. */
#include "compiler/turn.h"

#include "ir/captures.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor/rules.h"

/* A smaller tensor costs less to turn than to think about. */
enum { FEWEST_ELEMENTS = 256 };

/* One leaf of a variable of the old body, or of one outside it. */
typedef struct {
  const Node *order; /* NULL if it stays as it is */
  const Node *turned;
  bool is_made; /* by the body */
} Leaf;

typedef struct {
  Builder *builder;
  Replay replay;
  Map leaves; /* variable to its leaves */
  Body body;
  const Node *carry; /* in the old body */
  bool changed;
} Turning;

static Leaf *leaves_of(Turning *turning, const Variable *variable) {
  Leaf *leaves = map_get(&turning->leaves, variable);
  if (leaves != NULL) return leaves;
  Builder *builder = turning->builder;
  leaves = builder_allocate(builder, variable->type->leaf_count + 1, sizeof *leaves);
  return leaves != NULL && map_put(&turning->leaves, variable, leaves, builder->error) ? leaves
                                                                                       : NULL;
}

/* NULL unless the atom is a large tensor of known sizes, in a variable. */
static Leaf *leaf_of(Turning *turning, const Node *atom) {
  size_t index = 0;
  if (atom == NULL || !type_is_fixed(atom->type) ||
      shape_elements(&atom->type->shape) < FEWEST_ELEMENTS)
    return NULL;
  const Node *root = selection_root(atom, &index);
  Leaf *leaves = root->kind == NODE_REFERENCE ? leaves_of(turning, root->reference) : NULL;
  return leaves != NULL ? leaves + index : NULL;
}

/* ---- Orders ---- */

static const Node *inverse_of(Builder *builder, const Node *order, int rank) {
  int64_t inverse[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) inverse[transposed_axis(order, rank, axis)] = axis;
  return build_integers(builder, inverse, (size_t)rank);
}

static bool is_same_order(const Node *first, const Node *second, int rank) {
  if (first == NULL || second == NULL) return false;
  for (int axis = 0; axis < rank; axis++)
    if (transposed_axis(first, rank, axis) != transposed_axis(second, rank, axis)) return false;
  return true;
}

/* The operands of an elementwise call that is not broadcast, but for scalars. Otherwise 0. */
static size_t count_elementwise(const Node *call) {
  const Op *op = node_called_op(call);
  if (op == NULL || op->element == ELEMENT_NONE || !type_is_fixed(call->type)) return 0;
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Type *type = call_operand(call, i)->type;
    Shape shape = type->shape;
    shape.dtype = call->type->shape.dtype;
    if (shape.rank != 0 && !shape_equal(&shape, &call->type->shape)) return 0;
  }
  return op_parameter_count(op);
}

static void share_order(Turning *turning, Leaf *one, Leaf *other) {
  if (one == NULL || other == NULL || (one->order == NULL) == (other->order == NULL)) return;
  one->order = other->order = one->order != NULL ? one->order : other->order;
  turning->changed = true;
}

static void spread_through(Turning *turning, const Local *local) {
  size_t count = count_elementwise(local->value);
  Leaf *result = count > 0 ? leaves_of(turning, local->variable) : NULL;
  for (size_t i = 0; i < count; i++)
    share_order(turning, result, leaf_of(turning, call_operand(local->value, i)));
}

/* False if the body transposes nothing that comes from outside it. */
static bool choose_orders(Turning *turning) {
  Builder *builder = turning->builder;
  Body body = turning->body;
  for (size_t i = 0; i < body.count; i++) {
    const Node *call = body.locals[i].value;
    Leaf *made = leaves_of(turning, body.locals[i].variable);
    for (size_t j = 0; made != NULL && j < call->type->leaf_count; j++) made[j].is_made = true;
    Leaf *leaf =
        node_called_op(call) == &op_transpose ? leaf_of(turning, call_operand(call, 0)) : NULL;
    if (leaf == NULL || leaf->is_made || leaf->order != NULL) continue;
    leaf->order = call_operand(call, 1);
    turning->changed = true;
  }
  if (!turning->changed) return false;
  const Node **old = build_leaves(builder, turning->carry),
             **next = build_leaves(builder, body.result);
  while (turning->changed && !builder_failed(builder)) {
    turning->changed = false;
    for (size_t i = 0; i < 2 * body.count; i++)
      spread_through(turning, &body.locals[i < body.count ? i : 2 * body.count - 1 - i]);
    for (size_t i = 0; i < turning->carry->type->leaf_count; i++)
      share_order(turning, leaf_of(turning, old[i]), leaf_of(turning, next[i]));
  }
  return !builder_failed(builder);
}

/* ---- The new loop ---- */

static const Node *turn_back(Builder *builder, const Node *turned, const Node *order) {
  if (turned == NULL || order == NULL) return turned;
  return call_op(builder, &op_transpose, turned,
                 inverse_of(builder, order, turned->type->shape.rank));
}

/* An atom of the old body, in the new one. With no order it is as it was. */
static const Node *in_order(Turning *turning, const Node *atom, const Node *order) {
  const Leaf *leaf = leaf_of(turning, atom);
  if (leaf != NULL && leaf->turned != NULL &&
      is_same_order(leaf->order, order, atom->type->shape.rank))
    return leaf->turned;
  const Node *plain = replay_node(&turning->replay, atom);
  if (plain == NULL || order == NULL || plain->type->shape.rank == 0) return plain;
  return call_op(turning->builder, &op_transpose, plain, order);
}

/* NULL unless the call can give its result in that order at no cost. */
static const Node *turned_call(Turning *turning, const Node *call, const Node *order) {
  Builder *builder = turning->builder;
  const Op *op = node_called_op(call);
  int rank = call->type->shape.rank;
  if (op == &op_transpose &&
      is_same_order(order, inverse_of(builder, call_operand(call, 1), rank), rank))
    return replay_node(&turning->replay, call_operand(call, 0));
  const Node *operands[MAX_PARAMETERS] = {0};
  size_t count = count_elementwise(call);
  for (size_t i = 0; i < count; i++) operands[i] = in_order(turning, call_operand(call, i), order);
  return count > 0 ? build_intrinsic(builder, op, operands) : NULL;
}

static const Node *replay_local(Turning *turning, const Local *local) {
  Builder *builder = turning->builder;
  const Node *call = local->value;
  const Op *op = node_called_op(call);
  Leaf *result = leaves_of(turning, local->variable);
  builder->span = call->span;
  if (result != NULL && call->type->kind == TYPE_TENSOR && result->order != NULL &&
      (result->turned = turned_call(turning, call, result->order)) != NULL)
    return turn_back(builder, result->turned, result->order);
  if (op == &op_transpose && type_is_fixed(call->type))
    return in_order(turning, call_operand(call, 0), call_operand(call, 1));
  const Leaf *summed = op == &op_reduce_sum ? leaf_of(turning, call_operand(call, 0)) : NULL;
  if (summed != NULL && summed->turned != NULL && call->type->shape.rank == 0)
    return call_op(builder, op, summed->turned);
  return replay_node(&turning->replay, call);
}

static const Node *order_of(Turning *turning, const Node *atom) {
  const Leaf *leaf = leaf_of(turning, atom);
  return leaf != NULL ? leaf->order : NULL;
}

static const Node *build_body(Turning *turning, const Node *lambda, const Type *carry,
                              const Node *const *old) {
  Builder *builder = turning->builder;
  Scope scope;
  const Type *pair = lambda->type->parameter;
  const Node *parameter =
      scope_open(builder, &scope, NULL,
                 type_pair(builder->types, carry, pair->fields[1].type, builder->error));
  const Node **leaves = build_leaves(builder, build_select(builder, parameter, 0));
  for (size_t i = 0; leaves != NULL && i < carry->leaf_count; i++) {
    const Node *order = order_of(turning, old[i]);
    if (order != NULL) leaf_of(turning, old[i])->turned = leaves[i];
    leaves[i] = turn_back(builder, leaves[i], order);
  }
  const Node *fields[] = {build_from_leaves(builder, carry, leaves),
                          build_select(builder, parameter, 1)};
  replay_bind(&turning->replay, lambda->lambda.parameter, build_struct_like(builder, pair, fields));
  for (size_t i = 0; i < turning->body.count && !builder_failed(builder); i++)
    replay_bind(&turning->replay, turning->body.locals[i].variable,
                replay_local(turning, &turning->body.locals[i]));
  leaves = build_leaves(builder, turning->body.result);
  for (size_t i = 0; leaves != NULL && i < carry->leaf_count; i++)
    leaves[i] = in_order(turning, leaves[i], order_of(turning, old[i]));
  return scope_close(builder, &scope, build_from_leaves(builder, carry, leaves));
}

static void turn_captures(Turning *turning, const Node *lambda) {
  Builder *builder = turning->builder;
  CaptureList captures = {0};
  const Node *all =
      captures_find(lambda, &captures, builder->error) ? captures_atom(builder, &captures) : NULL;
  for (size_t i = 0; all != NULL && i < captures.count; i++) {
    const Node *atom = build_select(builder, all, i), *order = order_of(turning, atom);
    if (order != NULL)
      leaf_of(turning, atom)->turned = call_op(builder, &op_transpose, atom, order);
  }
  memory_free(captures.items);
}

static const Node *build_fold(Turning *turning, const Node *const *operands) {
  Builder *builder = turning->builder;
  const Type *carry = turning->carry->type;
  const Node **old = build_leaves(builder, turning->carry),
             **leaves = build_leaves(builder, operands[1]);
  if (builder_failed(builder)) return NULL;
  turn_captures(turning, operands[2]);
  for (size_t i = 0; i < carry->leaf_count; i++)
    if (order_of(turning, old[i]) != NULL)
      leaves[i] = call_op(builder, &op_transpose, leaves[i], order_of(turning, old[i]));
  const Node *zero = build_from_leaves(builder, carry, leaves);
  const Node *body = zero != NULL ? build_body(turning, operands[2], zero->type, old) : NULL;
  leaves = build_leaves(builder, build_intrinsic(builder, &op_sequence_reduce,
                                                 (const Node *[]){operands[0], zero, body}));
  for (size_t i = 0; leaves != NULL && i < carry->leaf_count; i++)
    leaves[i] = turn_back(builder, leaves[i], order_of(turning, old[i]));
  return build_from_leaves(builder, carry, leaves);
}

static const Node *turn_call(Replay *replay, const Node *function, const Node *argument) {
  Builder *builder = replay->builder;
  if (function->kind != NODE_INTRINSIC || function->op != &op_sequence_reduce)
    return build_call(builder, function, argument);
  const Node *lambda = argument->fields[2], *result = NULL;
  Turning turning = {builder, {.builder = builder}, .body = lambda_body(lambda)};
  turning.carry = build_select(builder, node_reference(builder, lambda->lambda.parameter), 0);
  const Type *carry = function->type->result;
  /* The new fold takes its types from its atoms, so it must leave nothing to be widened. */
  if (turning.carry != NULL && turning.carry->type == carry && argument->fields[1]->type == carry &&
      turning.body.result->type == carry && choose_orders(&turning))
    result = build_fold(&turning, argument->fields);
  map_destroy(&turning.replay.bindings);
  map_destroy(&turning.leaves);
  return result != NULL ? result : build_call(builder, function, argument);
}

static bool is_transpose(const Node *node) {
  return node->kind == NODE_INTRINSIC && node->op == &op_transpose;
}

const Node *compile_turned_loops(Builder *builder, const Node *lambda) {
  if (lambda == NULL || node_search(lambda, is_transpose) == NULL) return lambda;
  Replay replay = {.builder = builder, .call = turn_call};
  lambda = replay_node(&replay, lambda);
  map_destroy(&replay.bindings);
  return lambda;
}
