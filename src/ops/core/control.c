/* Branches and loops whose course is decided at run time. */
#include "ir/walk.h"
#include "ops/core/rules.h"

static const Type *bool_type(Builder *builder) {
  return type_scalar(builder->types, DTYPE_BOOL, builder->error);
}

static const Type *if_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *condition = expect_local(builder, operand_of(op, argument, 0));
  if (condition == NULL) return NULL;
  if (condition != bool_type(builder))
    return fail_operand(builder, operand_of(op, argument, 0), "one bool");
  const Type *result = expect_result(builder, operand_of(op, argument, 1), NULL);
  return expect_function(builder, operand_of(op, argument, 2), NULL, result);
}

static Value *choose(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  bool first = value_integer(argument->items[0], 0) != 0;
  return evaluator->call(evaluator, argument->items[first ? 1 : 2], NULL);
}

/* A branch's result or a part of it. The node shows untyped numbers, and may be NULL. */
typedef struct {
  const Type *type;
  const Node *node;
} Outcome;

static Outcome outcome_field(Outcome outcome, size_t index) {
  bool listed = outcome.node != NULL && outcome.node->kind == NODE_STRUCT;
  return (Outcome){outcome.type->fields[index].type, listed ? outcome.node->fields[index] : NULL};
}

static bool is_number(Outcome outcome) {
  return outcome.node != NULL && node_is_untyped(outcome.node);
}

static const Type *join_tensors(Builder *builder, Outcome a, Outcome b) {
  Shape shape = a.type->shape, other = b.type->shape;
  if (is_number(a) && (!is_number(b) || shape.dtype == DTYPE_INT32 || other.dtype == DTYPE_FLOAT32))
    shape.dtype = other.dtype;
  if (shape.dtype != other.dtype && !is_number(b)) return NULL;
  if (shape.rank != other.rank) shape = (Shape){.dtype = shape.dtype, .rank = UNKNOWN};
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] != other.dims[axis]) shape.dims[axis] = UNKNOWN;
  return type_tensor(builder->types, &shape, builder->error);
}

/* The narrowest type that accepts both, or NULL. The caller checks that it accepts their names. */
static const Type *join(Builder *builder, Outcome a, Outcome b) {
  if (a.type->kind != b.type->kind || a.type->count != b.type->count) return NULL;
  if (a.type->kind == TYPE_TENSOR) return join_tensors(builder, a, b);
  if (a.type->kind == TYPE_SEQUENCE) {
    const Type *element =
        join(builder, (Outcome){a.type->member, NULL}, (Outcome){b.type->member, NULL});
    return type_sequence(builder->types, element, builder->error);
  }
  if (a.type->kind != TYPE_STRUCT) return NULL;
  Field *fields = builder_allocate(builder, a.type->count + 1, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < a.type->count; i++) {
    fields[i].name = (a.type->fields[i].name != NULL ? a : b).type->fields[i].name;
    fields[i].type = join(builder, outcome_field(a, i), outcome_field(b, i));
    if (fields[i].type == NULL) return NULL;
  }
  return type_struct(builder->types, fields, a.type->count, builder->error);
}

static Outcome outcome_of(const Node *function) {
  const Node *node = function->kind == NODE_LAMBDA ? lambda_body(function).result : NULL;
  return (Outcome){function->type->result, node};
}

static const Node *build_if(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *operands[] = {arguments[0].node, build_function(builder, &arguments[1], NULL), NULL};
  operands[2] = build_function(builder, &arguments[2], NULL);
  if (builder_failed(builder)) return NULL;
  Outcome first = outcome_of(operands[1]), second = outcome_of(operands[2]);
  const Type *type = first.type == second.type ? first.type : join(builder, first, second);
  if (type == NULL)
    return builder_fail(builder, "type", "the branches give different types: %s and %s",
                        type_label(first.type).text, type_label(second.type).text);
  for (size_t i = 1; i < COUNT_OF(operands) && !builder_failed(builder); i++) {
    if (operands[i]->type->result == type) continue;
    Conformed branch = {&(Argument){.node = operands[i]}, type, "the result of a branch", NULL};
    operands[i] =
        build_function(builder, &(Argument){.emit = emit_conformed, .state = &branch}, NULL);
  }
  return build_intrinsic(builder, op, operands);
}

static const Type *while_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *state = expect_local(builder, operand_of(op, argument, 0));
  expect_function(builder, operand_of(op, argument, 1), state, bool_type(builder));
  return expect_function(builder, operand_of(op, argument, 2), state, state);
}

static Value *repeat(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  Value *state = value_retain(argument->items[0]);
  while (state != NULL) {
    Value *condition = evaluator->call(evaluator, argument->items[1], state);
    if (condition == NULL) return value_if(false, state);
    bool again = value_integer(condition, 0) != 0;
    value_release(condition);
    if (!again) break;
    Value *next = evaluator->call(evaluator, argument->items[2], state);
    value_release(state);
    state = next;
  }
  return state;
}

static const Node *build_while(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *state = arguments[0].node;
  const Type *type = expect_local(builder, operand_from(op, state, 0));
  Conformed conformed = {&arguments[2], type, "the result of the loop's body", carry_hint};
  Argument body = conformed_argument(&conformed);
  const Node *condition = build_function(builder, &arguments[1], type);
  return build_intrinsic(builder, op,
                         (const Node *[]){state, condition, build_function(builder, &body, type)});
}

const Op op_if_else = {
    .name = "if_else",
    .summary = "Calls one of two functions with no parameter, as the condition says.",
    .kind = OP_IF,
    .parameters = {{.name = "condition"}, FUNCTION("then"), FUNCTION("else")},
    .build = build_if,
    .type = if_type,
    .evaluate = choose,
};

const Op op_while_loop = {
    .name = "while_loop",
    .summary = "Replaces the state with body(state) for as long as condition(state) holds.",
    .kind = OP_WHILE,
    .parameters = {{.name = "state"}, FUNCTION("condition"), FUNCTION("body")},
    .build = build_while,
    .type = while_type,
    .evaluate = repeat,
};
