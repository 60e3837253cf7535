#include "compiler/failures.h"

#include "compiler/bounds.h"
#include "compiler/indices.h"
#include "ops/core.h"
#include "ops/tensor.h"

const Fact *failures_example(Builder *builder, const Type *batch, int64_t class_count) {
  Fact fact = {.count = batch->count};
  if (batch->kind == TYPE_TENSOR) {
    Shape *shape = builder_allocate(builder, 1, sizeof *shape);
    if (shape != NULL) (*shape = batch->shape, shape->dims[0] = 1);
    bool is_label = batch->shape.dtype == DTYPE_INT32 && class_count > 0 && class_count < INT32_MAX;
    fact = (Fact){{.exposure = EXPOSES_OWN},
                  .shape = shape,
                  .bounds = {is_label, 0, (double)class_count - 1}};
  } else {
    fact.parts = builder_allocate(builder, batch->count + 1, sizeof *fact.parts);
    for (size_t i = 0; fact.parts != NULL && i < batch->count; i++)
      fact.parts[i] = failures_example(builder, batch->fields[i].type, class_count);
  }
  return fact_create(builder, fact);
}

/* Only the kernels that take indices look at a value before they accept it. */
static bool accepts_any_values(const TensorCall *call, const Node *const *nodes,
                               const Fact *const *operands, bool runs_by_data) {
  IndexedAxis along;
  if (!indices_find_axis(call->op, nodes, &along)) return true;
  const Fact *indices = operands[INDICES_OPERAND];
  /* Public indices fail on all data or on none, unless the data decides whether they are used. */
  if (!runs_by_data && fact_total(indices).exposure == EXPOSES_NOTHING) return true;
  const Shape *shape = &call->shapes[along.operand];
  int64_t size = shape->dims[along.axis < 0 ? along.axis + shape->rank : along.axis];
  return indices->bounds.are_known && indices->bounds.least >= 0 &&
         indices->bounds.most < (double)size;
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
                       bool runs_by_data, Fact *fact) {
  const Op *op = node_called_op(call);
  if (op->kind != OP_TENSOR) return false;
  TensorCall described = {.op = op};
  const Node *nodes[MAX_PARAMETERS];
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Node *operand = nodes[i] = call_operand(call, i);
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
  if (result == NULL || !op_result_shape(&described, result, &(Error){0})) return false;
  fact->shape = result;
  fact->bounds = bounds_of_call(&described, nodes, operands, result->dtype);
  return accepts_any_values(&described, nodes, operands, runs_by_data);
}
