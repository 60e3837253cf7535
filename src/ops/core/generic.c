/* TFF's arithmetic on two values of one type, element by element through structs. */
#include "ops/core/rules.h"

static const Op *tensor_op(const Op *op) {
  return op == &op_generic_plus ? &op_add : op == &op_generic_multiply ? &op_multiply : &op_divide;
}

/* Integers are divided as floats, which are as wide as TensorFlow makes them. */
static DType working_dtype(const Op *op, DType dtype) {
  if (op != &op_generic_divide || !dtype_in(dtype, DTYPES_INTEGER)) return dtype;
  return dtype_size(dtype) <= 2 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

static const Type *result_type(Builder *builder, const Op *op, const Type *type) {
  if (type->kind == TYPE_TENSOR) {
    Shape shape = type->shape;
    shape.dtype = working_dtype(op, shape.dtype);
    return type_tensor(builder->types, &shape, builder->error);
  }
  Field *fields = builder_allocate(builder, type->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++)
    fields[i] = (Field){type->fields[i].name, result_type(builder, op, type->fields[i].type), 0};
  return type_struct(builder->types, fields, type->count, builder->error);
}

static const Type *generic_type(Builder *builder, const Op *op, const Type *argument) {
  Operand x = operand_of(op, argument, 0), y = operand_of(op, argument, 1);
  if (!type_is_tensors(x.type, DTYPES_NUMBER))
    return fail_operand(builder, x, "tensors of numbers");
  if (y.type != x.type) return fail_operand(builder, y, type_label(x.type).text);
  return result_type(builder, op, x.type);
}

static Value *combine(const Op *op, Value *x, Value *y, Error *error) {
  if (x->kind == VALUE_TENSOR) {
    DType dtype = working_dtype(op, x->dtype);
    return run_binary(tensor_op(op), run_cast(value_retain(x), dtype, error),
                      run_cast(value_retain(y), dtype, error), error);
  }
  Value *result = value_container(VALUE_STRUCT, x->count, error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < x->count; i++) {
    result->items[i] = combine(op, x->items[i], y->items[i], error);
    filled = result->items[i] != NULL;
  }
  return value_if(filled, result);
}

static Value *evaluate(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)type;
  return combine(op, argument->items[0], argument->items[1], evaluator->error);
}

static const Node *expand(Builder *builder, const Op *op, const Node *const *operands) {
  const Node **x = build_leaves(builder, operands[0]), **y = build_leaves(builder, operands[1]);
  if (builder_failed(builder)) return NULL;
  for (size_t i = 0; i < operands[0]->type->leaf_count; i++) {
    DType dtype = working_dtype(op, x[i]->type->shape.dtype);
    const Node *left = build_cast(builder, x[i], dtype);
    x[i] = call_op(builder, tensor_op(op), left, build_cast(builder, y[i], dtype));
  }
  return build_from_leaves(builder, operands[0]->type, x);
}

/* clang-format off */
#define ROW(uri, text)                                                                             \
  const Op op_##uri = {.name = #uri, .summary = (text), .kind = OP_LOCAL, .internal = true,        \
                       .parameters = {{.name = "x"}, {.name = "y"}}, .type = generic_type,         \
                       .evaluate = evaluate, .expand = expand}
/* clang-format on */

ROW(generic_plus, "Adds two values of one type.");
ROW(generic_multiply, "Multiplies two values of one type.");
ROW(generic_divide, "Divides two values of one type; integers become floats.");
