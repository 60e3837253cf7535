#include "compiler/indices.h"

#include "compiler/expand.h"
#include "ops/tensor.h"

bool indices_find_axis(const Op *op, const Node *const *operands, IndexedAxis *found) {
  if (op == &op_softmax_cross_entropy || op == &op_softmax_cross_entropy_gradient)
    return *found = (IndexedAxis){0, -1}, true;
  if (op != &op_gather && op != &op_scatter_add && op != &op_scatter_multiply &&
      op != &op_scatter_min && op != &op_scatter_max)
    return false;
  const Value *axis = operands[op_parameter_count(op) - 1]->literal.value;
  *found = (IndexedAxis){op == &op_scatter_add ? 2 : 0,
                         axis->count > 0 ? *(const int64_t *)axis->data : 0};
  return true;
}

static const Node *confine_call(Replay *replay, const Node *function, const Node *argument) {
  Builder *builder = replay->builder;
  const Op *op = function->kind == NODE_INTRINSIC ? function->op : NULL;
  IndexedAxis along;
  if (op == NULL || argument == NULL || argument->kind != NODE_STRUCT ||
      !indices_find_axis(op, argument->fields, &along))
    return build_call(builder, function, argument);
  const Node *operands[MAX_PARAMETERS], *indices = argument->fields[INDICES_OPERAND];
  for (size_t i = 0; i < op_parameter_count(op); i++) operands[i] = argument->fields[i];
  DType dtype = indices->type->shape.dtype;
  const Node *size =
      call_op(builder, &op_size, operands[along.operand], build_integers(builder, &along.axis, 1));
  const Node *last = call_op(builder, &op_subtract, build_cast(builder, size, dtype),
                             build_scalar(builder, dtype, 1));
  operands[INDICES_OPERAND] =
      call_op(builder, &op_minimum,
              call_op(builder, &op_maximum, indices, build_scalar(builder, dtype, 0)), last);
  return build_op(builder, op, operands, op_parameter_count(op));
}

const Node *indices_confine(Builder *builder, const Node *lambda) {
  Replay replay = {.builder = builder, .call = confine_call};
  const Node *result = replay_node(&replay, compile_expand(builder, lambda));
  map_destroy(&replay.bindings);
  return result;
}
