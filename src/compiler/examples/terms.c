#include "compiler/examples/terms.h"

#include "ir/walk.h"
#include "ops/tensor/rules.h"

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

void clipping_read_terms(Clipping *clipping, const Node *function, const Node *rows) {
  Builder *builder = clipping->builder;
  lockstep_run(&clipping->examples, function, rows);
  const Node **leaves = build_leaves(builder, lambda_body(function).result);
  for (size_t i = 0; !builder_failed(builder) && i < clipping->count; i++)
    read_term(clipping, &clipping->terms[i], leaves[i]);
}
