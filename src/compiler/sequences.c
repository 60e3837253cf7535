#include "compiler/sequences.h"

#include <string.h>

#include "ops/core.h"

/* Adds a first axis of that length to each tensor, or else takes it off and sets the length. */
typedef struct {
  Builder *builder;
  bool stacks;
  int64_t length;
} Restacking;

static const Shape *restack_shape(Restacking *how, Shape shape) {
  if (how->stacks) {
    if (shape.rank == MAX_RANK) return NULL;
    memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
    shape.dims[0] = how->length;
  } else {
    if (shape.rank < 1 || (how->length != UNKNOWN && how->length != shape.dims[0])) return NULL;
    how->length = shape.dims[0];
    memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
  }
  Shape *kept =
      shape_check(&shape, &(Error){0}) ? builder_allocate(how->builder, 1, sizeof *kept) : NULL;
  if (kept != NULL) *kept = shape;
  return kept;
}

static const Fact *restack(Restacking *how, const Type *type, const Fact *fact) {
  Builder *builder = how->builder;
  if (type->kind == TYPE_TENSOR) {
    const Shape *shape = type->known ? &type->shape : fact->shape;
    if (shape == NULL || (shape = restack_shape(how, *shape)) == NULL) return NULL;
    return fact_create(builder, (Fact){fact_total(fact), .shape = shape});
  }
  const Fact **parts = builder_allocate(builder, type->count + 1, sizeof *parts);
  if (parts == NULL || type->kind != TYPE_STRUCT) return NULL;
  for (size_t i = 0; i < type->count; i++)
    if ((parts[i] = restack(how, type->fields[i].type, fact_part(builder, fact, i))) == NULL)
      return NULL;
  return fact_create(builder, (Fact){.parts = parts, .count = type->count});
}

static bool has_fixed_length(const Fact *sequence) {
  return sequence->length > 0 && sequence->taint.exposure == EXPOSES_NOTHING;
}

const Fact *sequences_follow(Builder *builder, const Node *call, const Fact *const *operands) {
  const Op *op = node_called_op(call);
  if (op == &op_unstack) {
    Restacking how = {builder, false, UNKNOWN};
    const Fact *row = restack(&how, call->call.argument->type, operands[0]);
    return row != NULL ? fact_of_parts(builder, (Fact){.length = how.length}, &row, 1) : NULL;
  }
  if ((op != &op_stack && op != &op_sequence_zip && op != &op_sequence_reverse) ||
      !has_fixed_length(operands[0]))
    return NULL;
  if (op == &op_sequence_reverse) return operands[0];
  int64_t length = operands[0]->length;
  const Fact *first = fact_part(builder, operands[0], 0);
  if (op == &op_stack)
    return restack(&(Restacking){builder, true, length}, call->call.argument->type->member, first);
  if (!has_fixed_length(operands[1]) || operands[1]->length != length) return NULL;
  const Fact *pair = fact_of_parts(builder, (Fact){0},
                                   (const Fact *[]){first, fact_part(builder, operands[1], 0)}, 2);
  return fact_of_parts(builder, (Fact){.length = length}, &pair, 1);
}
