/* Arithmetic on cotangents, which are tensors or sequences of them. */
#include "compiler/autodiff/sweep.h"
#include "ops/core.h"
#include "ops/tensor.h"

/* A function of each element that is being built. */
typedef struct {
  Scope scope;
  const Node *sequence;
} Mapping;

/* Gives the element. */
static const Node *mapping_open(Builder *builder, Mapping *mapping, const Node *sequence) {
  mapping->sequence = sequence;
  return scope_open(builder, &mapping->scope, NULL,
                    sequence != NULL ? sequence->type->member : NULL);
}

static const Node *mapping_close(Builder *builder, Mapping *mapping, const Node *result) {
  const Node *function = scope_close(builder, &mapping->scope, result);
  return call_op(builder, &op_sequence_map, function, mapping->sequence);
}

/* Follows a path of fields, entering a sequence on the way. */
static const Node *project(Builder *builder, const Node *value, const size_t *path, size_t length) {
  if (value == NULL || length == 0) return value;
  if (value->type->kind == TYPE_STRUCT)
    return project(builder, build_select(builder, value, *path), path + 1, length - 1);
  Mapping mapping;
  const Node *element = mapping_open(builder, &mapping, value);
  return mapping_close(builder, &mapping, project(builder, element, path, length));
}

const Node *sequence_field(Builder *builder, const Node *sequence, size_t index) {
  return project(builder, sequence, &index, 1);
}

/* Applies an operation of one or two operands to tensors, or to the elements of sequences. */
static const Node *lift(Builder *builder, const Op *op, const Node *x, const Node *y) {
  if (builder_failed(builder)) return NULL;
  if (x->type->kind == TYPE_TENSOR) return call_op(builder, op, x, y);
  Mapping mapping;
  bool paired = y != NULL;
  x = mapping_open(builder, &mapping, paired ? call_op(builder, &op_sequence_zip, x, y) : x);
  if (paired) {
    y = build_select(builder, x, 1);
    x = build_select(builder, x, 0);
  }
  return mapping_close(builder, &mapping, lift(builder, op, x, y));
}

const Node *strand_value(Sweep *sweep, const Part *strand) {
  size_t path[MAX_TYPE_DEPTH], first = MAX_TYPE_DEPTH;
  for (const Part *part = strand; part->parent != NULL; part = part->parent)
    path[--first] = part->field;
  return project(sweep->builder, replay_node(&sweep->replay, strand->root), path + first,
                 MAX_TYPE_DEPTH - first);
}

const Type *cotangent_type(Sweep *sweep, const Part *strand) {
  Builder *builder = sweep->builder;
  return strand->in_sequence ? type_sequence(builder->types, strand->type, builder->error)
                             : strand->type;
}

void cotangent_add(Sweep *sweep, Part *strand, const Node *contribution) {
  Builder *builder = sweep->builder;
  if (builder_failed(builder) || contribution == NULL || !strand_is_active(strand)) return;
  bool scalar = contribution->type->kind == TYPE_TENSOR && contribution->type->shape.rank == 0;
  if (!scalar && contribution->type != cotangent_type(sweep, strand))
    contribution = lift(builder, &op_same_shape, contribution, strand_value(sweep, strand));
  strand->cotangent = strand->cotangent == NULL
                          ? contribution
                          : lift(builder, &op_add, strand->cotangent, contribution);
}

const Node *cotangent_full(Sweep *sweep, const Part *strand) {
  const Node *cotangent = strand->cotangent;
  if (cotangent != NULL && cotangent->type == cotangent_type(sweep, strand)) return cotangent;
  const Node *value = strand_value(sweep, strand);
  return cotangent == NULL ? lift(sweep->builder, &op_zeros_like, value, NULL)
                           : call_op(sweep->builder, &op_broadcast_like, cotangent, value);
}

const Node *cotangents_full(Sweep *sweep, Strands strands) {
  const Node **fields = builder_allocate(sweep->builder, strands.count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < strands.count; i++)
    fields[i] = cotangent_full(sweep, strands.items[i]);
  return node_struct(sweep->builder, fields, NULL, strands.count);
}
