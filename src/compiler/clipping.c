/* An example's gradient of a dense layer is the product of two short factors, its inputs and its
 * cotangent. Its norm follows from those, and the clipped sum is one product of all the examples'
 * factors, so the gradient itself is never made. Other leaves are made for a few examples at a
 * time.
 *
 * As in private_sum itself, norms and sums are in float64, so that rounding cannot raise what one
 * example adds. Nor may it change what the others add, by moving them along. So every run has the
 * same number of rows, and lockstep.h takes several only where a row's bits ignore its place. */
#include "compiler/clipping.h"

#include <math.h>

#include "compiler/lockstep.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor/rules.h"

enum { MOST_TURNS = 4 };

/* One leaf of the terms. It is a core, which is then only scaled, reshaped and transposed. */
typedef struct {
  const Node *core, *scale;
  const Node *turns[MOST_TURNS]; /* the transposes, last first */
  size_t turn_count, elements;
  size_t copies;            /* that the function makes after the core */
  const Node *left, *right; /* [examples, depth, rows] and [examples, depth, columns] */
  const Node *whole;        /* in their place: [examples, 1, elements] */
  bool varies;              /* if not, `whole` has one row for all the examples */
} Term;

typedef struct {
  Builder *builder;
  Lockstep examples;
  Term *terms;
  size_t count;
} Clipping;

static const Node *integers(Builder *builder, int64_t first, int64_t second, int64_t third) {
  return build_integers(builder, (int64_t[]){first, second, third}, 3);
}

static const Node *widened(Builder *builder, const Node *x) {
  return build_cast(builder, x, DTYPE_FLOAT64);
}
static const Node *real(Builder *builder, double x) {
  return build_scalar(builder, DTYPE_FLOAT64, x);
}

static const Shape *shape_of(Clipping *clipping, const Node *atom) {
  const Node *first = lockstep_first(&clipping->examples, atom);
  return first != NULL && type_is_fixed(first->type) ? &first->type->shape : NULL;
}

/* ---- What a term is made of ---- */

/* False unless the core's call is one that can as well be made on the sum. */
static bool peel(Clipping *clipping, Term *term) {
  Builder *builder = clipping->builder;
  const Node *call = lockstep_source(&clipping->examples, term->core);
  const Op *op = call != NULL ? node_called_op(call) : NULL;
  if (op == NULL || (op->kind != OP_TENSOR && op->kind != OP_IDENTITY)) return false;
  const Node *inner = call_operand(call, 0);
  const Shape *shape = shape_of(clipping, inner);
  if (shape == NULL || shape_elements(shape) != term->elements) return false;
  if (op == &op_divide || op == &op_multiply) {
    const Node *number = call_operand(call, 1);
    if (lockstep_vary(&clipping->examples, number) || number->type->shape.rank != 0) return false;
    term->scale = call_op(builder, op, term->scale,
                          widened(builder, lockstep_first(&clipping->examples, number)));
  } else if (op == &op_transpose && term->turn_count < MOST_TURNS) {
    term->turns[term->turn_count++] = call;
  } else if (op->kind == OP_TENSOR && op->prepare != prepare_same_bytes && op != &op_sum_like) {
    return false;
  }
  term->copies += op->kind == OP_TENSOR && op->prepare != prepare_same_bytes;
  term->core = inner;
  return true;
}

/* Beyond this, comparing every step of depth with every other costs more than the gradient. */
static bool suits_factors(int64_t depth, int64_t rows, int64_t columns) {
  enum { DEEPEST = 32 };
  return depth <= DEEPEST && 2 * depth * (rows + columns) <= rows * columns;
}

static const Node *factor_of(Clipping *clipping, const Node *atom, bool is_transposed) {
  Builder *builder = clipping->builder;
  const Node *all = lockstep_all(&clipping->examples, atom);
  return is_transposed ? call_op(builder, &op_transpose, all, integers(builder, 0, 2, 1)) : all;
}

static void factor_product(Clipping *clipping, Term *term, const Node *call) {
  const Node *x = call_operand(call, 0), *y = call_operand(call, 1);
  const Shape *shape = shape_of(clipping, term->core), *first = shape_of(clipping, x);
  bool transpose_x = literal_flag(call_operand(call, 2));
  if (first == NULL || first->rank != 2 || shape_of(clipping, y) == NULL ||
      !suits_factors(first->dims[!transpose_x], shape->dims[0], shape->dims[1]))
    return;
  term->left = factor_of(clipping, x, !transpose_x);
  term->right = factor_of(clipping, y, literal_flag(call_operand(call, 3)));
}

/* The left factor is the image under each window. A convolution with the identity lists the
 * windows' pixels, counted from 1, and gives 0 for padding. */
static void factor_filters(Clipping *clipping, Term *term, const Node *call) {
  Builder *builder = clipping->builder;
  const Node *images = call_operand(call, 0), *cotangent = call_operand(call, 2);
  const Shape *filters = shape_of(clipping, term->core), *given = shape_of(clipping, images);
  if (given == NULL || shape_of(clipping, cotangent) == NULL) return;
  int last = filters->rank - 1;
  int64_t taps = shape_product(filters, 0, last - 1), channels = given->dims[last],
          outputs = filters->dims[last];
  int64_t depth = shape_product(shape_of(clipping, cotangent), 0, last),
          pixels = shape_product(given, 0, last);
  if (filters->dims[last - 1] != channels || !suits_factors(depth, taps * channels, outputs))
    return;
  Shape numbered = *given, picker = *filters;
  numbered.dims[last] = picker.dims[last - 1] = 1;
  picker.dims[last] = taps;
  const Node *one = build_one_integer(builder, 1),
             *each = call_op(builder, &op_iota, build_one_integer(builder, taps));
  const Node *identity =
      call_op(builder, &op_equal, call_op(builder, &op_insert_axes, each, one), each);
  const Node *numbers =
      widened(builder, call_op(builder, &op_iota, build_one_integer(builder, pixels)));
  const Node *operands[MAX_PARAMETERS] = {
      call_op(builder, &op_reshape, call_op(builder, &op_add, numbers, real(builder, 1)),
              build_integers(builder, numbered.dims, (size_t)numbered.rank)),
      call_op(builder, &op_reshape, widened(builder, identity),
              build_integers(builder, picker.dims, (size_t)picker.rank))};
  size_t count = op_parameter_count(node_called_op(call)) - 1;
  for (size_t i = 2; i < count; i++) operands[i] = call_operand(call, i + 1);
  const Node *places =
      build_cast(builder, build_op(builder, &op_convolve, operands, count), DTYPE_INT32);
  int64_t examples = clipping->examples.count;
  const Node *flat = call_op(builder, &op_reshape, lockstep_all(&clipping->examples, images),
                             integers(builder, examples, pixels, channels));
  const Node *padded =
      call_op(builder, &op_pad_like, flat,
              call_op(builder, &op_zeros, integers(builder, examples, pixels + 1, channels),
                      build_one_integer(builder, given->dtype)),
              one, one);
  term->left = call_op(builder, &op_reshape, call_op(builder, &op_gather, padded, places, one),
                       integers(builder, examples, depth, -1));
  term->right = call_op(builder, &op_reshape, lockstep_all(&clipping->examples, cotangent),
                        integers(builder, examples, depth, -1));
}

static void read_term(Clipping *clipping, Term *term, const Node *leaf) {
  Builder *builder = clipping->builder;
  *term = (Term){leaf, real(builder, 1), .elements = shape_elements(&leaf->type->shape)};
  while (peel(clipping, term)) continue;
  const Node *call = lockstep_source(&clipping->examples, term->core);
  const Shape *shape = shape_of(clipping, term->core);
  /* The squares of a float64 factor could underflow, and so hide a large product. */
  bool may_factor = call != NULL && shape != NULL && shape->dtype == DTYPE_FLOAT32;
  term->varies = lockstep_vary(&clipping->examples, term->core);
  const Op *op = may_factor && term->varies ? node_called_op(call) : NULL;
  if (op == &op_matmul) factor_product(clipping, term, call);
  if (op == &op_convolve_filter_gradient || op == &op_conv2d_filter_gradient)
    factor_filters(clipping, term, call);
  if (term->left != NULL) return;
  const Node *values =
      (term->varies ? lockstep_all : lockstep_first)(&clipping->examples, term->core);
  term->whole =
      call_op(builder, &op_reshape, values, integers(builder, -1, 1, (int64_t)term->elements));
}

static void read_terms(Clipping *clipping, const Node *function, const Node *rows) {
  Builder *builder = clipping->builder;
  lockstep_run(&clipping->examples, function, rows);
  const Node **leaves = build_leaves(builder, lambda_body(function).result);
  for (size_t i = 0; !builder_failed(builder) && i < clipping->count; i++)
    read_term(clipping, &clipping->terms[i], leaves[i]);
}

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
  read_terms(clipping, function, build_select(builder, given, 0));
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
  read_terms(clipping, function, build_select(builder, given, 0));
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
  const Scope *scope = builder->scope;
  for (size_t i = scope->locals.count; atom->kind == NODE_REFERENCE && i-- > 0;)
    if (scope->locals.items[i].variable == atom->reference)
      return node_called_op(scope->locals.items[i].value) == op ? scope->locals.items[i].value
                                                                : NULL;
  return NULL;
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
