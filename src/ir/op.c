#include "ir/op.h"

#include "ir/builder.h"
#include "types/notation.h"

size_t op_parameter_count(const Op *op) {
  size_t count = 0;
  while (count < MAX_PARAMETERS && op->parameters[count].name != NULL) count++;
  return count;
}

const Node *call_operand(const Node *call, size_t index) {
  const Node *argument = call->call.argument;
  return op_parameter_count(call->call.function->op) == 1 ? argument : argument->fields[index];
}

bool op_result_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = (Shape){0};
  return call->op->shape(call, result, error) && shape_check(result, error);
}

static bool describe_operand(Builder *builder, TensorCall *call, size_t index,
                             const Node *operand) {
  const Parameter *parameter = &call->op->parameters[index];
  const Shape *shape = &operand->type->shape;
  if (operand->type->kind != TYPE_TENSOR) {
    bool placed = type_contains(operand->type, TYPE_FEDERATED);
    builder_fail(builder, placed ? "placement" : "type", "%s wants a tensor for '%s', found %s",
                 call->op->name, parameter->name, type_label(operand->type).text);
    if (placed) builder_hint(builder, "work on a placed value inside federated_map");
    return false;
  }
  call->shapes[index] = *shape;
  if (!parameter_is_literal(parameter)) return true;
  if (operand->kind != NODE_LITERAL || shape->dtype != DTYPE_INT64 || shape->rank != 1) {
    builder_fail(builder, "type", "%s wants a literal int64 vector for '%s'", call->op->name,
                 parameter->name);
    return false;
  }
  call->integers[index] = operand->literal.value->data;
  return true;
}

static const Type *tensor_result_type(Builder *builder, const Op *op, const Node *argument) {
  TensorCall call = {.op = op};
  size_t count = op_parameter_count(op);
  for (size_t i = 0; i < count; i++) {
    const Node *operand = count == 1 ? argument : build_select(builder, argument, i);
    if (operand == NULL || !describe_operand(builder, &call, i, operand)) return NULL;
  }
  Shape result;
  Error *error = builder->error;
  if (op_result_shape(&call, &result, error)) return type_tensor(builder->types, &result, error);
  if (error->status != HANSA_LIMIT_ERROR) error->status = HANSA_PROGRAM_ERROR;
  if (error->name == NULL) error->name = error->status == HANSA_LIMIT_ERROR ? "limit" : "shape";
  return NULL;
}

const Type *op_result_type(Builder *builder, const Op *op, const Node *argument) {
  if (builder_failed(builder)) return NULL;
  const Type *type = op->kind == OP_TENSOR ? tensor_result_type(builder, op, argument)
                                           : op->type(builder, op, argument->type);
  if (type == NULL) error_locate(builder->error, builder->span);
  return type;
}

bool kernel_fail(const Op *op, const char *problem, Error *error) {
  return fail(error, HANSA_RUN_ERROR, "%s: %s", op->name, problem);
}

static bool run_kernel(const Op *op, const Kernel *kernel, void *out, const void *const *operands,
                       Error *error) {
  Scratch scratch = {0};
  if (kernel->scratch_bytes > 0 && !scratch_reserve(&scratch, kernel->scratch_bytes, error))
    return false;
  const char *problem = kernel->run(kernel, out, operands, scratch.bytes);
  memory_free(scratch.bytes);
  return problem == NULL || kernel_fail(op, problem, error);
}

Value *op_run_call(const TensorCall *call, const void *const *data, Value *first, Error *error) {
  Shape shape;
  if (!op_result_shape(call, &shape, error)) {
    error->status = HANSA_RUN_ERROR;
    return NULL;
  }
  Kernel kernel = {0};
  call->op->prepare(call, &shape, &kernel);
  if (kernel.run == NULL)
    return first != NULL && shape_equal(&shape, &call->shapes[0])
               ? value_retain(first)
               : value_tensor_copy(&shape, data[0], error);
  Value *result = value_tensor(&shape, error);
  bool ok = result != NULL && run_kernel(call->op, &kernel, result->data, data, error);
  if (ok && shape.dtype != DTYPE_STRING) return result;
  /* A kernel's strings still point into its operands. */
  Value *owned = ok ? value_tensor_copy(&shape, result->data, error) : NULL;
  value_release(result);
  return owned;
}

Value *op_run_tensor(const Op *op, Value *const *operands, Error *error) {
  TensorCall call = {.op = op};
  const void *data[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    call.shapes[i] = value_shape(operands[i]);
    data[i] = operands[i]->data;
    if (parameter_is_literal(&op->parameters[i])) call.integers[i] = operands[i]->data;
  }
  return op_run_call(&call, data, operands[0], error);
}

static const Type *identity_type(Builder *builder, const Op *op, const Type *argument) {
  (void)builder, (void)op;
  return argument;
}

static Value *identity_evaluate(Evaluator *evaluator, const Op *op, const Type *type,
                                Value *argument) {
  (void)evaluator, (void)op, (void)type;
  return value_retain(argument);
}

const Op op_identity = {
    .name = "identity",
    .summary = "Gives its argument, under a wider type.",
    .kind = OP_IDENTITY,
    .internal = true,
    .parameters = {{"x", PARAMETER_VALUE, false}},
    .type = identity_type,
    .evaluate = identity_evaluate,
};
