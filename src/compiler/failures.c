#include "compiler/failures.h"

#include "ops/core.h"
#include "ops/tensor.h"

const Fact *failures_example(Builder *builder, const Type *batch) {
  Fact fact = {.count = batch->count};
  if (batch->kind == TYPE_TENSOR) {
    Shape *shape = builder_allocate(builder, 1, sizeof *shape);
    if (shape != NULL) (*shape = batch->shape, shape->dims[0] = 1);
    fact = (Fact){
        {.exposure = EXPOSES_OWN}, .shape = shape, .is_label = batch->shape.dtype == DTYPE_INT32};
  } else {
    fact.parts = builder_allocate(builder, batch->count + 1, sizeof *fact.parts);
    for (size_t i = 0; fact.parts != NULL && i < batch->count; i++)
      fact.parts[i] = failures_example(builder, batch->fields[i].type);
  }
  return fact_create(builder, fact);
}

/* Only these operations' kernels look at a value before they accept it. */
static bool accepts_any_values(const TensorCall *call, const Fact *const *operands,
                               int64_t class_count) {
  static const Op *const indexing[] = {&op_gather, &op_scatter_add, &op_scatter_multiply,
                                       &op_scatter_min, &op_scatter_max};
  for (size_t i = 0; i < COUNT_OF(indexing); i++)
    if (call->op == indexing[i]) return false;
  if (call->op != &op_softmax_cross_entropy && call->op != &op_softmax_cross_entropy_gradient)
    return true;
  const Shape *logits = &call->shapes[0];
  return operands[1]->is_label && logits->dims[logits->rank - 1] >= class_count;
}

/* walk_trees takes the rounds that its trees all have, so it fails on any number of them only if it
 * fails on one, and its result has the same shape. No other size may be open. */
static bool settle_rounds(const Op *op, size_t operand, const Type *type, Shape *shape) {
  enum { FIRST_WITH_ROUNDS = 2 }; /* after x and is_category */
  if (op != &op_walk_trees || operand < FIRST_WITH_ROUNDS || type->shape.rank < 1) return false;
  *shape = type->shape;
  shape->dims[0] = 1;
  for (int axis = 1; axis < shape->rank; axis++)
    if (shape->dims[axis] == UNKNOWN) return false;
  return true;
}

bool failures_excluded(Builder *builder, const Node *call, const Fact *const *operands,
                       int64_t class_count, const Shape **shape) {
  const Op *op = node_called_op(call);
  if (op->kind != OP_TENSOR) return false;
  TensorCall described = {.op = op};
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Node *operand = call_operand(call, i);
    const Shape *known = operand->type->known ? &operand->type->shape : operands[i]->shape;
    if (known != NULL)
      described.shapes[i] = *known;
    else if (fact_total(operands[i]).exposure != EXPOSES_NOTHING ||
             !settle_rounds(op, i, operand->type, &described.shapes[i]))
      return false;
    if (parameter_is_literal(&op->parameters[i]))
      described.integers[i] = operand->literal.value->data;
  }
  Shape *result = builder_allocate(builder, 1, sizeof *result);
  *shape = result;
  return result != NULL && op_result_shape(&described, result, &(Error){0}) &&
         accepts_any_values(&described, operands, class_count);
}
