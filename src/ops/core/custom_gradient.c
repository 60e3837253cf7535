/* A gradient that a program gives for itself. Only reverse mode reads it: compiler/expand.c then
 * puts the value in the call's place. */
#include "ops/core/rules.h"

static const Type *custom_gradient_type(Builder *builder, const Op *op, const Type *argument) {
  for (size_t i = 0; i < 2; i++)
    if (!type_is_tensors(argument->fields[i].type, DTYPES_FLOAT))
      return fail_operand(builder, operand_of(op, argument, i),
                          "float32 or float64 tensors, or structs of them");
  const Type *value = argument->fields[0].type;
  expect_function(builder, operand_of(op, argument, 2), value, argument->fields[1].type);
  return builder_failed(builder) ? NULL : value;
}

static Value *give_value(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)evaluator, (void)op, (void)type;
  return value_retain(argument->items[0]);
}

static const Node *build_custom_gradient(Builder *builder, const Op *op,
                                         const Argument *arguments) {
  const Node *value = arguments[0].node, *x = arguments[1].node;
  if (builder_failed(builder)) return NULL;
  Conformed conformed = {&arguments[2], x->type, "what `backward` gives",
                         "give a gradient for each tensor of x, in its shape"};
  Argument backward = conformed_argument(&conformed);
  return call_op(builder, op, value, x, build_function(builder, &backward, value->type));
}

const Op op_custom_gradient = {
    .name = "custom_gradient",
    .summary = "Gives the value. grad passes its cotangent c to x alone, as backward(c).",
    .kind = OP_CUSTOM_GRADIENT,
    .parameters = {{.name = "value"}, {.name = "x"}, FUNCTION("backward")},
    .build = build_custom_gradient,
    .type = custom_gradient_type,
    .evaluate = give_value,
};
