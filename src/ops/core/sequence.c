/* Operations that walk sequences. */
#include "values/sequence.h"
#include "ops/core/rules.h"

static const Type *sequence_of(Builder *builder, const Type *element) {
  return type_sequence(builder->types, element, builder->error);
}

/* Operand `index`, with its elements at hand. */
static Value *listed_operand(Evaluator *evaluator, const Type *type, Value *argument,
                             size_t index) {
  return sequence_listed(argument->items[index], type->parameter->fields[index].type->member,
                         evaluator->error);
}

const Node *build_on_sequence(Builder *builder, const Op *op, const Argument *arguments) {
  if (arguments[0].node->type->kind == TYPE_FEDERATED)
    return build_at_placement(builder, op, arguments);
  return build_intrinsic(builder, op, (const Node *[]){arguments[0].node, arguments[1].node});
}

static const Type *map_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *element = expect_element(builder, operand_of(op, argument, 1));
  const Type *result = expect_result(builder, operand_of(op, argument, 0), element);
  if (result != NULL && type_contains(result, TYPE_SEQUENCE))
    return fail_operand(builder, operand_of(op, argument, 0), "a function that gives no sequence");
  return sequence_of(builder, result);
}

static Value *map(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  Value *sequence = listed_operand(evaluator, type, argument, 1);
  if (sequence == NULL) return NULL;
  Value *result = value_container(VALUE_SEQUENCE, sequence->count, evaluator->error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < sequence->count; i++) {
    result->items[i] = evaluator->call(evaluator, argument->items[0], sequence->items[i]);
    filled = result->items[i] != NULL;
  }
  value_release(sequence);
  return value_if(filled, result);
}

static const Node *build_map(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *sequence = arguments[1].node;
  if (sequence->type->kind == TYPE_FEDERATED) return build_at_placement(builder, op, arguments);
  const Type *element = expect_element(builder, operand_from(op, sequence, 1));
  const Node *function = build_function(builder, &arguments[0], element);
  return build_intrinsic(builder, op, (const Node *[]){function, sequence});
}

static const Type *reduce_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *element = expect_element(builder, operand_of(op, argument, 0));
  const Type *carry = expect_local(builder, operand_of(op, argument, 1));
  return expect_function(builder, operand_of(op, argument, 2), pair_of(builder, carry, element),
                         carry);
}

static Value *reduce(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  Error *error = evaluator->error;
  const Value *sequence = argument->items[0];
  const Type *element = type->parameter->fields[0].type->member;
  /* A client's batches are made one at a time, since all its epochs might not fit in memory. */
  Cursor cursor = {.leaves = memory_allocate(element->leaf_count, sizeof(View), error)};
  Value *carry = cursor.leaves != NULL ? value_retain(argument->items[1]) : NULL;
  for (ReadResult read;
       carry != NULL && (read = sequence_read(sequence, element, &cursor, error)) != READ_ENDED;) {
    Value *item = read == READ_ELEMENT ? value_from_views(element, cursor.leaves, error) : NULL;
    carry = item != NULL ? call_on_pair(evaluator, argument->items[2], carry, item)
                         : value_if(false, carry);
    value_release(item);
  }
  cursor_rewind(&cursor);
  memory_free(cursor.leaves);
  memory_free(cursor.scratch.bytes);
  return carry;
}

static const Type *scan_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *element = expect_element(builder, operand_of(op, argument, 0));
  const Type *carry = expect_local(builder, operand_of(op, argument, 1));
  Operand function = operand_of(op, argument, 2);
  const Type *step = expect_result(builder, function, pair_of(builder, carry, element));
  if (step == NULL) return NULL;
  if (step->count != 2 || step->fields[0].type != carry)
    return fail_operand(builder, function, "a function that gives the next carry and an output");
  return pair_of(builder, carry, sequence_of(builder, step->fields[1].type));
}

static Value *scan(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  Value *sequence = listed_operand(evaluator, type, argument, 0);
  if (sequence == NULL) return NULL;
  Value *outputs = value_container(VALUE_SEQUENCE, sequence->count, evaluator->error);
  Value *carry = outputs == NULL ? NULL : value_retain(argument->items[1]);
  for (size_t i = 0; carry != NULL && i < sequence->count; i++) {
    Value *step = call_on_pair(evaluator, argument->items[2], carry, sequence->items[i]);
    carry = step == NULL ? NULL : value_retain(step->items[0]);
    if (step != NULL) outputs->items[i] = value_retain(step->items[1]);
    value_release(step);
  }
  value_release(sequence);
  return value_struct((Value *[]){carry, outputs}, 2, evaluator->error);
}

static const Node *emit_first(void *pair, Builder *builder, const Node *argument) {
  (void)argument;
  return build_select(builder, *(const Node **)pair, 0);
}

/* Conforms the carry, and leaves the output as it is. */
static const Node *emit_scan_step(void *state, Builder *builder, const Node *argument) {
  const Argument *function = state;
  const Node *step = function->emit(function->state, builder, argument);
  if (builder_failed(builder) || step->type->count != 2) return step;
  Conformed carry = {&(Argument){.emit = emit_first, .state = &step},
                     argument->type->fields[0].type, "the carry that a step gives", carry_hint};
  const Node *next = emit_conformed(&carry, builder, NULL);
  return build_tuple(builder, next, build_select(builder, step, 1));
}

static const Node *build_loop(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *sequence = arguments[0].node, *zero = arguments[1].node, *function;
  if (sequence->type->kind == TYPE_FEDERATED) return build_at_placement(builder, op, arguments);
  const Type *element = expect_element(builder, operand_from(op, sequence, 0));
  const Type *carry = expect_local(builder, operand_from(op, zero, 1));
  Argument given = arguments[2];
  if (op == &op_sequence_scan) {
    Argument step = {.node = given.node, .emit = emit_scan_step, .state = &given};
    function = build_pair_function(builder, &step, carry, element);
  } else {
    function = build_step(builder, &given, carry, element);
  }
  return build_intrinsic(builder, op, (const Node *[]){sequence, zero, function});
}

static const Type *reverse_type(Builder *builder, const Op *op, const Type *argument) {
  return sequence_of(builder, expect_element(builder, operand_of(op, argument, 0)));
}

static Value *reverse(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  Value *sequence = sequence_listed(argument, type->parameter->member, evaluator->error);
  if (sequence == NULL) return NULL;
  Value *result = value_container(VALUE_SEQUENCE, sequence->count, evaluator->error);
  for (size_t i = 0; result != NULL && i < sequence->count; i++)
    result->items[i] = value_retain(sequence->items[sequence->count - 1 - i]);
  value_release(sequence);
  return result;
}

static const Type *zip_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *first = expect_element(builder, operand_of(op, argument, 0));
  const Type *second = expect_element(builder, operand_of(op, argument, 1));
  return sequence_of(builder, pair_of(builder, first, second));
}

static Value *zip(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  Error *error = evaluator->error;
  Value *first = listed_operand(evaluator, type, argument, 0);
  Value *second = first == NULL ? NULL : listed_operand(evaluator, type, argument, 1);
  bool fits = second != NULL &&
              (first->count == second->count ||
               fail(error, HANSA_RUN_ERROR, "%s needs sequences of one length, but got %zu and %zu",
                    op->name, first->count, second->count));
  Value *result = fits ? value_container(VALUE_SEQUENCE, first->count, error) : NULL;
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < first->count; i++) {
    Value *pair[] = {value_retain(first->items[i]), value_retain(second->items[i])};
    result->items[i] = value_struct(pair, 2, error);
    filled = result->items[i] != NULL;
  }
  value_release(first);
  value_release(second);
  return value_if(filled, result);
}

const Op op_sequence_map = {
    .name = "sequence_map",
    .summary = "Calls a function on each element of a sequence.",
    .kind = OP_MAP,
    .parameters = {FUNCTION("function"), {.name = "sequence"}},
    .build = build_map,
    .type = map_type,
    .evaluate = map,
};

const Op op_sequence_reduce = {
    .name = "sequence_reduce",
    .summary = "Folds a sequence from the left with function(carry, element), starting from zero.",
    .kind = OP_REDUCE,
    .parameters = {{.name = "sequence"}, {.name = "zero"}, FUNCTION("function")},
    .build = build_loop,
    .type = reduce_type,
    .evaluate = reduce,
};

const Op op_sequence_scan = {
    .name = "sequence_scan",
    .summary = "A fold whose steps give (carry, output); gives the last carry and all the outputs.",
    .kind = OP_SCAN,
    .parameters = {{.name = "sequence"}, {.name = "zero"}, FUNCTION("function")},
    .build = build_loop,
    .type = scan_type,
    .evaluate = scan,
};

const Op op_sequence_reverse = {
    .name = "sequence_reverse",
    .summary = "The elements of a sequence, last first.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "sequence"}},
    .build = build_on_sequence,
    .type = reverse_type,
    .evaluate = reverse,
};

const Op op_sequence_zip = {
    .name = "sequence_zip",
    .summary = "Pairs the elements of two sequences of the same length.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "first"}, {.name = "second"}},
    .build = build_on_sequence,
    .type = zip_type,
    .evaluate = zip,
};
