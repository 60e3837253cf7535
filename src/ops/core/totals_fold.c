/* Sums, means, extremes and secure sums as folds.
 *
 * The sums have the member's type, and for a mean are paired with the total weight. Where the type
 * leaves sizes open, the accumulator is <started,sums>, and the first member sets the sizes. */
#include "ops/core/totals.h"

typedef struct {
  Total total;
  const Node *bound;
  const Type *sums;
} Folding;

static const Node *first(Builder *builder, const Node *pair) {
  return build_select(builder, pair, 0);
}

static const Node *second(Builder *builder, const Node *pair) {
  return build_select(builder, pair, 1);
}

/* Applies the operation to each tensor and a scalar of that tensor's dtype. */
static const Node *with_scalar(Builder *builder, const Op *op, const Node *value,
                               const Node *scalar) {
  const Node **leaves = build_leaves(builder, value), *cast[DTYPE_LIMIT] = {0};
  if (leaves == NULL) return NULL;
  for (size_t i = 0; i < value->type->leaf_count; i++) {
    DType dtype = leaves[i]->type->shape.dtype;
    if (cast[dtype] == NULL) cast[dtype] = build_cast(builder, scalar, dtype);
    leaves[i] = op == &op_multiply ? call_op(builder, op, cast[dtype], leaves[i])
                                   : call_op(builder, op, leaves[i], cast[dtype]);
  }
  return build_from_leaves(builder, value->type, leaves);
}

/* Integers wrap at a power of two. Under such a modulus it is enough to reduce the total, and a
 * member that adds to a few elements then costs no more than those. */
static bool wraps_at(const Folding *folding, const Node *bound) {
  if (folding->total.rule != SECURE_MODULUS || bound->kind != NODE_LITERAL) return false;
  int64_t modulus = value_integer(bound->literal.value, 0);
  return modulus > 0 && (modulus & (modulus - 1)) == 0;
}

static const Node *secured(Builder *builder, const Folding *folding, const Node *value,
                           const Node *bound, bool is_member) {
  if (builder_failed(builder) || !folding->total.secure) return value;
  if (is_member && wraps_at(folding, bound)) return value;
  const Type *type = value->type;
  if (type->kind == TYPE_TENSOR)
    return call_op(builder, &op_secure_input, value, bound,
                   build_integers(builder, &(int64_t){folding->total.rule}, 1));
  const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = secured(builder, folding, build_select(builder, value, i),
                        bound->type->kind == TYPE_STRUCT ? build_select(builder, bound, i) : bound,
                        is_member);
  return build_struct_like(builder, type, fields);
}

static const Node *start_of(Builder *builder, const Total *total, const Type *type) {
  if (builder_failed(builder)) return NULL;
  if (type->kind == TYPE_STRUCT) {
    const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
    for (size_t i = 0; fields != NULL && i < type->count; i++)
      fields[i] = start_of(builder, total, type->fields[i].type);
    return build_struct_like(builder, type, fields);
  }
  Shape shape = shape_when_empty(&type->shape);
  const Node *start = build_zeros(builder, type_tensor(builder->types, &shape, builder->error));
  if (start != NULL && total->combine != &op_add) {
    const Node *end = node_literal(builder, total_start(total, shape.dtype, builder->error));
    start = call_op(builder, &op_broadcast_like, end, start);
  }
  return build_conform(builder, start, type, "the start");
}

/* What one member adds to the sums. */
static const Node *term(Builder *builder, const Folding *folding, const Node *member) {
  if (!folding->total.mean) return secured(builder, folding, member, folding->bound, true);
  if (!folding->total.weighted)
    return build_tuple(builder, member, build_scalar(builder, DTYPE_INT64, 1));
  const Node *weight = second(builder, member);
  return build_tuple(builder, with_scalar(builder, &op_multiply, first(builder, member), weight),
                     weight);
}

/* Two accumulators or parts of them, on their way into the branches of an `if`. */
typedef struct {
  const Folding *folding;
  const Node *accumulator, *other;
} Step;

static const Node *emit_node(void *node, Builder *builder, const Node *argument) {
  (void)builder, (void)argument;
  return node;
}

static const Node *branch(Builder *builder, const Node *condition, Argument then, Argument other) {
  return build_operator(builder, &op_if_else, (Argument[]){{.node = condition}, then, other}, 3);
}

static const Node *emit_continued(void *state, Builder *builder, const Node *argument) {
  (void)argument;
  const Step *step = state;
  const Node *sums = second(builder, step->accumulator);
  return apply(builder, step->folding->total.combine, sums,
               apply(builder, &op_same_shape, step->other, sums));
}

/* The first member too meets the start, so that the least of infinities is finite for any sizes. */
static const Node *emit_started(void *state, Builder *builder, const Node *argument) {
  (void)argument;
  const Step *step = state;
  const Total *total = &step->folding->total;
  const Node **leaves = build_leaves(builder, step->other);
  for (size_t i = 0; !builder_failed(builder) && i < step->other->type->leaf_count; i++) {
    Value *start = total_start(total, leaves[i]->type->shape.dtype, builder->error);
    leaves[i] = call_op(builder, total->combine, node_literal(builder, start), leaves[i]);
  }
  return build_from_leaves(builder, step->folding->sums, leaves);
}

/* Folds `other`, which is sums, into the accumulator. */
static const Node *emit_added(void *state, Builder *builder, const Node *argument) {
  (void)argument;
  Step *step = state;
  if (step->folding->sums->known)
    return apply(builder, step->folding->total.combine, step->accumulator, step->other);
  const Node *sums = branch(builder, first(builder, step->accumulator),
                            (Argument){.emit = emit_continued, .state = step},
                            (Argument){.emit = emit_started, .state = step});
  return build_tuple(builder, build_bool(builder, true), sums);
}

static const Node *emit_accumulate(void *folding, Builder *builder, const Node *pair) {
  Step step = {folding, first(builder, pair), term(builder, folding, second(builder, pair))};
  return emit_added(&step, builder, NULL);
}

static const Node *emit_merge(void *folding, Builder *builder, const Node *pair) {
  const Node *other = second(builder, pair);
  Step step = {folding, first(builder, pair), other};
  if (step.folding->sums->known) return emit_added(&step, builder, NULL);
  step.other = second(builder, other);
  return branch(builder, first(builder, other), (Argument){.emit = emit_added, .state = &step},
                (Argument){.emit = emit_node, .state = (void *)step.accumulator});
}

static const Node *emit_report(void *state, Builder *builder, const Node *accumulator) {
  const Folding *folding = state;
  const Node *sums = folding->sums->known ? accumulator : second(builder, accumulator);
  if (folding->total.mean)
    return with_scalar(builder, &op_divide, first(builder, sums), second(builder, sums));
  return folding->total.rule == SECURE_MODULUS
             ? secured(builder, folding, sums, folding->bound, false)
             : sums;
}

bool total_fold(Builder *builder, const Op *op, const Type *type, const Node *const *operands,
                Fold *fold) {
  if (builder_failed(builder)) return false;
  const Type *member = type->result->member, *input = member;
  Folding folding = {.total = total_of(op), .sums = member};
  if (folding.total.secure) folding.bound = operands[1];
  if (folding.total.weighted)
    input = folding.sums = pair_of(builder, member, type->parameter->fields[1].type->member);
  else if (folding.total.mean)
    folding.sums =
        pair_of(builder, member, type_scalar(builder->types, DTYPE_INT64, builder->error));

  /* Securing the zero checks the bounds themselves, even where there are no clients. */
  const Node *zero = secured(builder, &folding, start_of(builder, &folding.total, folding.sums),
                             folding.bound, false);
  if (!member->known) zero = build_tuple(builder, build_bool(builder, false), zero);
  if (zero == NULL) return false;
  Argument accumulate = {.emit = emit_accumulate, .state = &folding};
  Argument merge = {.emit = emit_merge, .state = &folding};
  Argument report = {.emit = emit_report, .state = &folding};
  fold->zero = zero;
  fold->accumulate = build_pair_function(builder, &accumulate, zero->type, input);
  fold->merge = build_pair_function(builder, &merge, zero->type, zero->type);
  fold->report = build_function(builder, &report, zero->type);
  return !builder_failed(builder);
}
