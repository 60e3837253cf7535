/* An example's gradient of a dense layer is the product of two short factors, its inputs and its
 * cotangent. Its norm follows from those, and the clipped sum is one product of all the examples'
 * factors, so the gradient itself is never made. Other leaves are made for a few examples at a
 * time.
 *
 * As in private_sum itself, norms and sums are in float64, so that rounding cannot raise what one
 * example adds. Nor may it change what the others add, by moving them along. So every run has the
 * same number of rows, and lockstep.h takes several only where a row's bits ignore its place. */
#include "compiler/examples/clipping.h"

#include "compiler/examples/terms.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor/rules.h"

/* ---- Clipping and adding ---- */

static const Node *sum_of_each(Builder *builder, const Node *x, const Node *y) {
  return call_op(builder, &op_reduce_sum, call_op(builder, &op_multiply, x, y),
                 build_integers(builder, (int64_t[]){1, 2}, 2), build_one_integer(builder, true));
}

static const Node *squares_of(Builder *builder, const Node *x) {
  bool is_wide = x == NULL || x->type->shape.dtype == DTYPE_FLOAT64;
  return is_wide ? sum_of_each(builder, x, x) : call_op(builder, &op_private_squares, x);
}

static const Node *gram_of(Builder *builder, const Node *x) {
  x = widened(builder, x);
  return call_op(builder, &op_matmul, x, x, build_one_integer(builder, false),
                 build_one_integer(builder, true));
}

/* For each example, as [examples, 1, 1]. Steps of depth may cancel, and what that could lose to
 * rounding is counted in. */
static const Node *squared_norm(Builder *builder, const Term *term) {
  const Node *found = squares_of(builder, term->whole != NULL ? term->whole : term->right);
  if (term->left != NULL)
    found = call_op(builder, &op_multiply, found, squares_of(builder, term->left));
  if (term->left != NULL && term->left->type->shape.dims[1] > 1)
    found =
        call_op(builder, &op_add, call_op(builder, &op_multiply, found, real(builder, 0x1p-36)),
                sum_of_each(builder, gram_of(builder, term->left), gram_of(builder, term->right)));
  return call_op(builder, &op_multiply, found,
                 call_op(builder, &op_multiply, term->scale, term->scale));
}

static const Node *as_matrix(Builder *builder, const Node *x) {
  if (x == NULL) return NULL;
  const int64_t *dims = x->type->shape.dims;
  return call_op(builder, &op_reshape, x,
                 build_integers(builder, (int64_t[]){dims[0] * dims[1], dims[2]}, 2));
}

/* Whatever does not count becomes zeros, since it may hold a NaN. */
static const Node *counted(Builder *builder, const Node *counts, const Node *x) {
  if (x == NULL) return NULL;
  return widened(builder, call_op(builder, &op_select, counts, x,
                                  build_scalar(builder, x->type->shape.dtype, 0)));
}

static const Node *clipped_sum(Builder *builder, const Term *term, const Node *counts,
                               const Node *share) {
  const Node *left = counted(builder, counts, call_op(builder, &op_multiply, share, term->scale));
  if (!term->varies) {
    left = call_op(builder, &op_reduce_sum, left, build_one_integer(builder, 0),
                   build_one_integer(builder, true));
    counts = call_op(builder, &op_not_equal, left, real(builder, 0));
  }
  const Node *right = counted(builder, counts, term->whole != NULL ? term->whole : term->right);
  if (term->left != NULL)
    left = call_op(builder, &op_multiply, counted(builder, counts, term->left), left);
  const Node *sum = call_op(builder, &op_matmul, as_matrix(builder, left),
                            as_matrix(builder, right), build_one_integer(builder, true));
  return call_op(builder, &op_reshape, sum, build_one_integer(builder, (int64_t)term->elements));
}

/* (<totals,<rows,count>> -> totals) */
static const Node *build_step(Clipping *clipping, const Node *function, const Type *totals,
                              const Type *run) {
  Builder *builder = clipping->builder;
  Scope scope;
  const Node *pair =
      scope_open(builder, &scope, NULL, type_pair(builder->types, totals, run, builder->error));
  const Node **sums = build_leaves(builder, build_select(builder, pair, 0)),
             *given = build_select(builder, pair, 1);
  clipping_read_terms(clipping, function, build_select(builder, given, 0));
  int64_t count = clipping->examples.count;
  const Node *places =
      call_op(builder, &op_reshape, call_op(builder, &op_iota, build_one_integer(builder, count)),
              integers(builder, count, 1, 1));
  const Node *squares = real(builder, 0);
  for (size_t i = 0; i < clipping->count && !builder_failed(builder); i++)
    squares = call_op(builder, &op_add, squares, squared_norm(builder, &clipping->terms[i]));
  const Node *counts = call_op(builder, &op_logical_and, call_op(builder, &op_is_finite, squares),
                               call_op(builder, &op_less, places, build_select(builder, given, 1)));
  const Node *norm = call_op(builder, &op_multiply, call_op(builder, &op_sqrt, squares),
                             real(builder, PRIVATE_NORM_MARGIN));
  const Node *share = call_op(builder, &op_divide, real(builder, 1),
                              call_op(builder, &op_maximum, norm, real(builder, 1)));
  for (size_t i = 0; i < clipping->count && !builder_failed(builder); i++)
    sums[i] = call_op(builder, &op_add, sums[i],
                      clipped_sum(builder, &clipping->terms[i], counts, share));
  return scope_close(builder, &scope,
                     builder_failed(builder) ? NULL : build_from_leaves(builder, totals, sums));
}

/* Several examples are worth it if the weights that they share outweigh what each one makes. */
static int64_t choose_count(Clipping *clipping, const Node *function, const Type *run) {
  Builder *builder = clipping->builder;
  Scope scope;
  const Node *given = scope_open(builder, &scope, NULL, run);
  clipping_read_terms(clipping, function, build_select(builder, given, 0));
  scope_close(builder, &scope, given);
  enum { FREE_ELEMENTS = 64 * 1024 };
  size_t shared = FREE_ELEMENTS, own = clipping->examples.elements + 1;
  for (size_t i = 0; i < clipping->count; i++) {
    const Term *term = &clipping->terms[i];
    size_t unmade = term->varies ? (term->copies + (term->left != NULL)) * term->elements : 0;
    if (term->left != NULL) shared += 2 * term->elements;
    own = own > unmade ? own - unmade : 1;
  }
  return !clipping->examples.are_plain || shared < own ? 1
         : shared / own < MOST_IN_A_RUN                ? (int64_t)(shared / own)
                                                       : MOST_IN_A_RUN;
}

static const Node *build_runs(Builder *builder, const Node *sample, int64_t count) {
  const Node *like = call_op(builder, &op_zeros, build_one_integer(builder, count));
  return build_intrinsic(builder, &op_private_runs, (const Node *[]){sample, like});
}

static const Node *finish_term(Clipping *clipping, const Term *term, const Node *total,
                               const Type *type) {
  Builder *builder = clipping->builder;
  for (size_t i = term->turn_count; i-- > 0 && !builder_failed(builder);) {
    const Shape *shape = shape_of(clipping, call_operand(term->turns[i], 0));
    total = call_op(builder, &op_reshape, total,
                    build_integers(builder, shape->dims, (size_t)shape->rank));
    total = call_op(builder, &op_transpose, total, call_operand(term->turns[i], 1));
  }
  return call_op(builder, &op_reshape, total,
                 build_integers(builder, type->shape.dims, (size_t)type->shape.rank));
}

static const Node *build_sum(Clipping *clipping, const Node *function, const Node *sample,
                             const Node *argument) {
  Builder *builder = clipping->builder;
  const Type *type = function->type->result;
  const Node **leaves = builder_allocate(builder, clipping->count, sizeof *leaves);
  const Node *runs = build_runs(builder, sample, 1);
  if (builder_failed(builder)) return NULL;
  int64_t count = choose_count(clipping, function, runs->type->member);
  lockstep_destroy(&clipping->examples);
  clipping->examples = (Lockstep){builder, .count = count};
  for (size_t i = 0; i < clipping->count; i++)
    leaves[i] = call_op(builder, &op_zeros,
                        build_one_integer(builder, (int64_t)clipping->terms[i].elements),
                        build_one_integer(builder, DTYPE_FLOAT64));
  const Node *zero = node_struct(builder, leaves, NULL, clipping->count);
  runs = build_runs(builder, sample, count);
  if (builder_failed(builder)) return NULL;
  const Node *step = build_step(clipping, function, zero->type, runs->type->member);
  leaves = build_leaves(
      builder, build_intrinsic(builder, &op_sequence_reduce, (const Node *[]){runs, zero, step}));
  for (size_t i = 0, offset = 0; i < clipping->count && !builder_failed(builder); i++) {
    const Type *leaf = type_leaf(type, i);
    const Node *noised = call_op(
        builder, &op_private_noised, finish_term(clipping, &clipping->terms[i], leaves[i], leaf),
        argument->fields[1], argument->fields[2], build_one_integer(builder, (int64_t)offset));
    leaves[i] = build_cast(builder, noised, leaf->shape.dtype);
    offset += clipping->terms[i].elements;
  }
  return builder_failed(builder) ? NULL : build_from_leaves(builder, type, leaves);
}

/* ---- Finding the sums ---- */

static const Node *call_of(const Builder *builder, const Node *atom, const Op *op) {
  Body so_far = {builder->scope->locals.items, .count = builder->scope->locals.count};
  return atom->kind == NODE_REFERENCE ? body_call(so_far, atom->reference, op) : NULL;
}

static bool suits(const Node *function) {
  const Type *type = function->type->result;
  for (size_t i = 0; i < type->leaf_count; i++)
    if (shape_elements(&type_leaf(type, i)->shape) == 0 ||
        type_leaf(type, i)->shape.rank == MAX_RANK)
      return false;
  return type->leaf_count > 0 && !function->prints;
}

static const Node *clip_call(Replay *replay, const Node *function, const Node *argument) {
  Builder *builder = replay->builder;
  bool sums = function->kind == NODE_INTRINSIC && function->op == &op_private_sum;
  const Node *map = sums ? call_of(builder, argument->fields[0], &op_sequence_map) : NULL;
  if (map == NULL || call_of(builder, call_operand(map, 1), &op_private_sample) == NULL ||
      !suits(call_operand(map, 0)))
    return build_call(builder, function, argument);
  Clipping clipping = {builder, {builder, .count = 1}, .count = function->type->result->leaf_count};
  clipping.terms = builder_allocate(builder, clipping.count, sizeof(Term));
  const Node *result = build_sum(&clipping, call_operand(map, 0), call_operand(map, 1), argument);
  lockstep_destroy(&clipping.examples);
  return result;
}

static bool is_private_sum(const Node *node) {
  return node->kind == NODE_INTRINSIC && node->op == &op_private_sum;
}

/* The sizes of one example may show a fault that would otherwise wait for the run, or never come.
 * The function is then left as it is. */
const Node *compile_clipped_sums(Builder *builder, const Node *lambda) {
  if (lambda == NULL || node_search(lambda, is_private_sum) == NULL) return lambda;
  Replay replay = {.builder = builder, .call = clip_call};
  const Node *fused = replay_node(&replay, lambda);
  map_destroy(&replay.bindings);
  if (fused != NULL || builder->error->status != HANSA_PROGRAM_ERROR) return fused;
  *builder->error = (Error){0};
  return lambda;
}
