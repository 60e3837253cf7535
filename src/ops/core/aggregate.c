/* Operations that bring the clients' members to the server whole, or through the user's own
 * functions. */
#include "ops/core/rules.h"

enum { VALUE, ZERO, ACCUMULATE, MERGE, REPORT };

/* The member, at the placement just outside the value's. */
static const Type *arrived(Builder *builder, const Op *op, const Type *argument,
                           const Type *member) {
  return type_at(builder, member, group_of(operand_of(op, argument, VALUE).type)->outer);
}

static const Type *aggregate_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *member = expect_group_member(builder, operand_of(op, argument, VALUE));
  const Type *state = expect_local(builder, operand_of(op, argument, ZERO));
  expect_function(builder, operand_of(op, argument, ACCUMULATE), pair_of(builder, state, member),
                  state);
  expect_function(builder, operand_of(op, argument, MERGE), pair_of(builder, state, state), state);
  return arrived(builder, op, argument,
                 expect_result(builder, operand_of(op, argument, REPORT), state));
}

static Value *fold_clients(Evaluator *evaluator, Value *argument, size_t first, size_t end) {
  Value *state = value_retain(argument->items[ZERO]);
  for (size_t i = first; state != NULL && i < end; i++) {
    Value *member = value_member(argument->items[VALUE], i, evaluator->error);
    state = call_on_pair(evaluator, argument->items[ACCUMULATE], state, member);
    state = at_client(state, i, evaluator->error);
    value_release(member);
  }
  return state;
}

/* Folds each half of the clients on its own, so that a wrong merge shows here as it would over MPI.
 */
static Value *aggregate(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  size_t count = evaluator->client_count, half = count - count / 2;
  Value *state = fold_clients(evaluator, argument, 0, half);
  if (state != NULL && half < count) {
    Value *rest = fold_clients(evaluator, argument, half, count);
    state = call_on_pair(evaluator, argument->items[MERGE], state, rest);
    value_release(rest);
  }
  Value *result = state != NULL ? evaluator->call(evaluator, argument->items[REPORT], state) : NULL;
  value_release(state);
  return value_all_equal(&placement_server, result, evaluator->error);
}

static const Node *build_aggregate(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *value = build_zipped(builder, arguments[VALUE].node), *zero = arguments[ZERO].node;
  const Type *member = expect_group_member(builder, operand_from(op, value, VALUE));
  const Type *state = expect_local(builder, operand_from(op, zero, ZERO));
  if (state == NULL) return NULL;
  /* A function with written types says what the state is, and the zero need only fit that. */
  const Node *typed = arguments[ACCUMULATE].node;
  if (typed != NULL && typed->type->parameter != NULL && typed->type->parameter->count == 2)
    state = typed->type->parameter->fields[0].type;
  const Node *operands[MAX_PARAMETERS] = {value, build_conform(builder, zero, state, "the zero")};
  operands[ACCUMULATE] = build_step(builder, &arguments[ACCUMULATE], state, member);
  operands[MERGE] = build_step(builder, &arguments[MERGE], state, state);
  operands[REPORT] = build_function(builder, &arguments[REPORT], state);
  return build_intrinsic(builder, op, operands);
}

/* The function with exactly that parameter, where it was written for a wider one. */
static const Node *narrowed(Builder *builder, const Node *function, const Type *parameter) {
  if (builder_failed(builder) || function->type->parameter == parameter) return function;
  return build_forwarder(builder, &(Argument){.node = function}, parameter);
}

static bool aggregate_fold(Builder *builder, const Op *op, const Type *type,
                           const Node *const *operands, Fold *fold) {
  if (builder_failed(builder)) return false;
  const Type *member = operand_of(op, type->parameter, VALUE).type->member;
  const Type *state = operands[ZERO]->type;
  fold->zero = operands[ZERO];
  fold->accumulate = narrowed(builder, operands[ACCUMULATE], pair_of(builder, state, member));
  fold->merge = narrowed(builder, operands[MERGE], pair_of(builder, state, state));
  fold->report = narrowed(builder, operands[REPORT], state);
  return !builder_failed(builder);
}

/* The members, which must be able to stand in a sequence. */
static const Type *expect_collected(Builder *builder, Operand value) {
  const Type *member = expect_group_member(builder, value);
  if (member == NULL || !type_contains(member, TYPE_SEQUENCE)) return member;
  fail_operand(builder, value, "members that hold no sequence");
  return builder_hint(builder, "turn each sequence into tensors first, with stack");
}

static const Type *collect_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *member = expect_collected(builder, operand_of(op, argument, VALUE));
  return arrived(builder, op, argument, type_sequence(builder->types, member, builder->error));
}

static Value *collect(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  return value_all_equal(&placement_server, list_members(evaluator, argument), evaluator->error);
}

static const Type *reduce_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *member = expect_collected(builder, operand_of(op, argument, VALUE));
  const Type *state = expect_local(builder, operand_of(op, argument, ZERO));
  expect_function(builder, operand_of(op, argument, ACCUMULATE), pair_of(builder, state, member),
                  state);
  return builder_failed(builder) ? NULL : arrived(builder, op, argument, state);
}

static Value *reduce(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  Value *state = fold_clients(evaluator, argument, 0, evaluator->client_count);
  return value_all_equal(&placement_server, state, evaluator->error);
}

static const Node *build_reduce(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *value = build_zipped(builder, arguments[VALUE].node), *zero = arguments[ZERO].node;
  const Type *member = expect_collected(builder, operand_from(op, value, VALUE));
  const Type *state = expect_local(builder, operand_from(op, zero, ZERO));
  const Node *step = build_step(builder, &arguments[ACCUMULATE], state, member);
  return build_intrinsic(builder, op, (const Node *[]){value, zero, step});
}

static const Node *emit_reduce(void *state, Builder *builder, const Node *members) {
  const Node *const *operands = state;
  return build_intrinsic(builder, &op_sequence_reduce,
                         (const Node *[]){members, operands[ZERO], operands[ACCUMULATE]});
}

static const Node *expand_reduce(Builder *builder, const Op *op, const Node *const *operands) {
  (void)op;
  Argument arguments[] = {{.emit = emit_reduce, .state = (void *)operands},
                          {.node = build_intrinsic(builder, &op_federated_collect, operands)}};
  return build_operator(builder, &op_federated_map, arguments, COUNT_OF(arguments));
}

const Op op_federated_aggregate = {
    .name = "federated_aggregate",
    .summary = "Folds ranges of clients from a neutral zero, merges them, and reports the total.",
    .kind = OP_FEDERATED_AGGREGATE,
    .parameters = {{.name = "value"},
                   {.name = "zero"},
                   FUNCTION("accumulate"),
                   FUNCTION("merge"),
                   FUNCTION("report")},
    .build = build_aggregate,
    .type = aggregate_type,
    .evaluate = aggregate,
    .fold = aggregate_fold,
};

const Op op_federated_collect = {
    .name = "federated_collect",
    .summary = "Sends every client's value to the server, as a sequence in the clients' order.",
    .kind = OP_FEDERATED_COLLECT,
    .parameters = {{.name = "value"}},
    .build = build_on_zipped,
    .type = collect_type,
    .evaluate = collect,
};

const Op op_federated_reduce = {
    .name = "federated_reduce",
    .summary = "Sends every client's value to the server, and folds them there in order.",
    .kind = OP_FEDERATED_COLLECT,
    .parameters = {{.name = "value"}, {.name = "zero"}, FUNCTION("function")},
    .build = build_reduce,
    .type = reduce_type,
    .evaluate = reduce,
    .expand = expand_reduce,
};
