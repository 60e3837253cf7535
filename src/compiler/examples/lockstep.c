#include "compiler/examples/lockstep.h"

#include "ir/walk.h"
#include "ops/tensor/rules.h"

static const Node *const *leaves_of(const Lockstep *examples, const Node *atom, size_t *index) {
  const Node *root = selection_root(atom, index);
  return root->kind == NODE_REFERENCE ? map_get(&examples->all, root->reference) : NULL;
}

bool lockstep_vary(const Lockstep *examples, const Node *atom) {
  return leaves_of(examples, atom, &(size_t){0}) != NULL;
}

const Node *lockstep_first(Lockstep *examples, const Node *atom) {
  return replay_node(&examples->first, atom);
}

const Node *lockstep_source(const Lockstep *examples, const Node *atom) {
  return atom->kind == NODE_REFERENCE ? map_get(&examples->calls, atom->reference) : NULL;
}

/* ---- Shapes ---- */

/* The first axis, as many axes of 1 as make up the rank, and then the shape. */
static const Node *sizes_for(const Lockstep *examples, int64_t first, const Shape *shape,
                             int rank) {
  int64_t sizes[MAX_RANK + 1] = {first};
  for (int axis = 0; axis < rank; axis++)
    sizes[1 + axis] = axis < rank - shape->rank ? 1 : shape->dims[axis - (rank - shape->rank)];
  return build_integers(examples->builder, sizes, (size_t)rank + 1);
}

static const Node *like_all(const Lockstep *examples, const Shape *shape, int rank) {
  Builder *builder = examples->builder;
  return call_op(builder, &op_zeros, sizes_for(examples, examples->count, shape, rank),
                 build_one_integer(builder, shape->dtype));
}

const Node *lockstep_all(Lockstep *examples, const Node *atom) {
  Builder *builder = examples->builder;
  const Node *first = lockstep_first(examples, atom);
  if (first == NULL) return NULL;
  if (examples->count == 1)
    return call_op(builder, &op_insert_axes, first, build_one_integer(builder, 0));
  size_t index = 0;
  const Node *const *leaves = leaves_of(examples, atom, &index);
  const Shape *shape = &first->type->shape;
  return leaves != NULL
             ? leaves[index]
             : call_op(builder, &op_broadcast_like, first, like_all(examples, shape, shape->rank));
}

/* ---- Rules. Each gives the results in order, under any shape, or NULL if it does not apply ----
 */

typedef struct {
  Lockstep *examples;
  const Op *op;
  size_t count;
  const Node *old[MAX_PARAMETERS], *first[MAX_PARAMETERS];
  unsigned varying; /* of the operands whose data is read */
  const Shape *result;
} Call;

static const Node *reshaped(const Call *call, size_t operand, const Node *sizes) {
  return call_op(call->examples->builder, &op_reshape,
                 lockstep_all(call->examples, call->old[operand]), sizes);
}

/* Broadcasting pairs axes from the last, so the examples' axis must stand as far out in each. */
static const Node *with_aligned_axes(const Call *call) {
  const Lockstep *examples = call->examples;
  const Node *operands[MAX_PARAMETERS] = {0};
  int rank = call->op == &op_sum_like ? call->first[0]->type->shape.rank : call->result->rank;
  for (size_t i = 0; i < call->count; i++) {
    const Shape *shape = &call->first[i]->type->shape;
    if (call->op->parameters[i].kind == PARAMETER_SHAPE)
      operands[i] = like_all(examples, shape, rank);
    else if (call->varying >> i & 1)
      operands[i] = reshaped(call, i, sizes_for(examples, examples->count, shape, rank));
    else
      operands[i] = call->first[i];
  }
  return build_intrinsic(examples->builder, call->op, operands);
}

/* Axes that were left out are all of them, in order or, for a transpose, reversed. */
static const Node *shifted_axes(const Call *call, size_t operand) {
  const Node *given = call->first[operand];
  int64_t rank = call->first[0]->type->shape.rank, axes[MAX_RANK + 1] = {0};
  bool orders = call->op == &op_transpose;
  size_t count = literal_count(given) > 0 ? literal_count(given) : (size_t)rank;
  bool in_order = !orders && literal_count(given) == 0;
  for (int64_t i = 0; i < (int64_t)count; i++)
    axes[i + 1] = 1 + (in_order ? i : transposed_axis(given, rank, i));
  return build_integers(call->examples->builder, axes + !orders, count + orders);
}

/* For an operation that treats its leading axes alike. `axes` is its operand for those, or 0. */
static const Node *with_leading_axis(const Call *call, size_t axes) {
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < call->count; i++) {
    const Shape *shape = &call->first[i]->type->shape;
    if (call->op->parameters[i].kind == PARAMETER_SHAPE)
      operands[i] = like_all(call->examples, shape, shape->rank);
    else if (call->op->parameters[i].kind == PARAMETER_VALUE)
      operands[i] = lockstep_all(call->examples, call->old[i]);
    else
      operands[i] = i == axes ? shifted_axes(call, i) : call->first[i];
  }
  return build_intrinsic(call->examples->builder, call->op, operands);
}

/* The examples' rows or images are laid end to end, for every operand but `shared`. */
static const Node *with_more_rows(const Call *call, size_t shared) {
  const Lockstep *examples = call->examples;
  Builder *builder = examples->builder;
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < call->count; i++) {
    operands[i] = call->first[i];
    if (i == shared || parameter_is_literal(&call->op->parameters[i])) continue;
    Shape shape = call->first[i]->type->shape;
    shape.dims[0] *= examples->count;
    const Node *sizes = build_integers(builder, shape.dims, (size_t)shape.rank);
    operands[i] = call->op->parameters[i].kind == PARAMETER_VALUE
                      ? reshaped(call, i, sizes)
                      : call_op(builder, &op_zeros, sizes, build_one_integer(builder, shape.dtype));
  }
  return build_intrinsic(builder, call->op, operands);
}

static bool is_among(const Op *op, const Op *const *ops) {
  while (*ops != NULL && *ops != op) ops++;
  return *ops != NULL;
}
#define IS_AMONG(op, ...) is_among(op, (const Op *const[]){__VA_ARGS__, NULL})

static const Node *by_rule(const Call *call) {
  const Op *op = call->op;
  int rank = call->first[0]->type->shape.rank;
  bool shares_second = (call->varying & 2) == 0;
  if (op->prepare == prepare_same_bytes) return lockstep_all(call->examples, call->old[0]);
  if (op->element != ELEMENT_NONE || IS_AMONG(op, &op_cast, &op_broadcast_like, &op_sum_like))
    return with_aligned_axes(call);
  if (IS_AMONG(op, &op_reduce_sum, &op_reduce_min, &op_reduce_max, &op_transpose))
    return rank == 0 ? lockstep_all(call->examples, call->old[0]) : with_leading_axis(call, 1);
  if (op == &op_slice) return with_leading_axis(call, 1);
  if (IS_AMONG(op, &op_slice_like, &op_pad_like, &op_concatenate) &&
      literal_count(call->first[2]) > 0)
    return with_leading_axis(call, 2);
  if (op == &op_matmul && shares_second && rank == 2 && !literal_flag(call->first[2]))
    return with_more_rows(call, 1);
  if (IS_AMONG(op, &op_matmul, &op_softmax, &op_softmax_cross_entropy,
               &op_softmax_cross_entropy_gradient))
    return with_leading_axis(call, 0);
  if (shares_second && IS_AMONG(op, &op_convolve, &op_conv2d, &op_convolve_image_gradient,
                                &op_conv2d_image_gradient))
    return with_more_rows(call, 1);
  if (IS_AMONG(op, &op_max_pool2d, &op_max_pool2d_scatter, &op_max_pool2d_gather,
               &op_average_pool2d, &op_average_pool2d_gradient))
    return with_more_rows(call, MAX_PARAMETERS);
  if (op == &op_gather && call->varying == 2 && !literal_flag(call->first[2]))
    return call_op(call->examples->builder, op, call->first[0],
                   lockstep_all(call->examples, call->old[1]));
  return NULL;
}

/* Any other operation is called for each example from `first` up to `end`. */
static const Node *one_by_one(const Call *call, int64_t first, int64_t end) {
  Builder *builder = call->examples->builder;
  const Node *zero = build_one_integer(builder, 0), *operands[MAX_PARAMETERS] = {0};
  if (end - first > 1)
    return call_op(builder, &op_concatenate, one_by_one(call, first, (first + end) / 2),
                   one_by_one(call, (first + end) / 2, end));
  for (size_t i = 0; i < call->count; i++) {
    operands[i] = call->first[i];
    if ((call->varying >> i & 1) == 0) continue;
    const Node *own = call_op(builder, &op_slice, lockstep_all(call->examples, call->old[i]), zero,
                              build_one_integer(builder, first), build_one_integer(builder, end));
    operands[i] = call_op(builder, &op_reshape_like, own, call->first[i]);
  }
  return call_op(builder, &op_insert_axes, build_intrinsic(builder, call->op, operands), zero);
}

/* ---- The body ---- */

static void set_leaves(Lockstep *examples, const Variable *variable, const Node *const *leaves) {
  Builder *builder = examples->builder;
  if (!builder_failed(builder)) map_put(&examples->all, variable, (void *)leaves, builder->error);
}

static bool is_plain(const Node *tensor) {
  return type_is_fixed(tensor->type) && tensor->type->shape.rank < MAX_RANK &&
         shape_elements(&tensor->type->shape) > 0;
}

static bool ignores_place(const Op *op, const Node *result) {
  return product_ignores_place(result->type->shape.dtype) ||
         !IS_AMONG(op, &op_matmul, &op_convolve, &op_conv2d, &op_convolve_image_gradient,
                   &op_conv2d_image_gradient);
}

static const Node *run_tensor(Lockstep *examples, const Local *local) {
  Builder *builder = examples->builder;
  Call call = {examples, node_called_op(local->value),
               .count = op_parameter_count(node_called_op(local->value))};
  bool are_plain = true, shapes_vary = false;
  for (size_t i = 0; i < call.count; i++) {
    call.old[i] = call_operand(local->value, i);
    if ((call.first[i] = lockstep_first(examples, call.old[i])) == NULL) return NULL;
    if (parameter_is_literal(&call.op->parameters[i])) continue;
    bool varies = lockstep_vary(examples, call.old[i]);
    call.varying |= (unsigned)(varies && call.op->parameters[i].kind == PARAMETER_VALUE) << i;
    shapes_vary |= varies && !call.first[i]->type->known;
    are_plain = are_plain && is_plain(call.first[i]);
  }
  const Node *result = build_intrinsic(builder, call.op, call.first);
  if (result == NULL || (call.varying == 0 && !shapes_vary)) return result;
  const Node **all = builder_allocate(builder, 1, sizeof *all);
  set_leaves(examples, local->variable, all);
  examples->are_plain =
      examples->are_plain && are_plain && is_plain(result) && ignores_place(call.op, result);
  if (!examples->are_plain || all == NULL) return result;
  call.result = &result->type->shape;
  if (call.op->prepare != prepare_same_bytes) examples->elements += shape_elements(call.result);
  if (examples->count == 1) return result;
  const Node *ruled = by_rule(&call);
  *all =
      call_op(builder, &op_reshape, ruled != NULL ? ruled : one_by_one(&call, 0, examples->count),
              sizes_for(examples, examples->count, call.result, call.result->rank));
  return result;
}

static bool find_varying(void *state, const Variable *variable, Error *error) {
  (void)error;
  return map_get(&((const Lockstep *)state)->all, variable) == NULL;
}

static const Node *run_local(Lockstep *examples, const Local *local) {
  static const Node *const none[1];
  const Node *call = local->value;
  const Op *op = node_called_op(call);
  examples->builder->span = call->span;
  if (op != NULL && op->kind == OP_TENSOR) return run_tensor(examples, local);
  bool varies = !node_visit_references(call, find_varying, examples, examples->builder->error);
  if (op != NULL && op->kind == OP_IDENTITY && call->type->kind == TYPE_TENSOR) {
    size_t index = 0;
    const Node *const *leaves = leaves_of(examples, call->call.argument, &index);
    if (leaves != NULL) set_leaves(examples, local->variable, leaves + index);
    return lockstep_first(examples, call->call.argument);
  }
  if (varies) set_leaves(examples, local->variable, none);
  examples->are_plain = examples->are_plain && !varies && node_search(call, node_is_impure) == NULL;
  return replay_node(&examples->first, call);
}

void lockstep_run(Lockstep *examples, const Node *lambda, const Node *rows) {
  Builder *builder = examples->builder;
  const Node **first = build_leaves(builder, rows), **all = build_leaves(builder, rows);
  const Node *zero = build_one_integer(builder, 0), *one = build_one_integer(builder, 1);
  examples->first.builder = builder;
  examples->are_plain = true;
  for (size_t i = 0; !builder_failed(builder) && i < rows->type->leaf_count; i++) {
    first[i] = call_op(builder, &op_slice, first[i], zero, zero, one);
    examples->are_plain = examples->are_plain && first[i] != NULL && is_plain(first[i]);
    if (examples->count > 1) all[i] = call_op(builder, &op_insert_axes, all[i], one);
  }
  if (builder_failed(builder)) return;
  set_leaves(examples, lambda->lambda.parameter, all);
  replay_bind(&examples->first, lambda->lambda.parameter,
              build_from_leaves(builder, rows->type, first));
  Body body = lambda_body(lambda);
  for (size_t i = 0; i < body.count && !builder_failed(builder); i++) {
    const Local *local = &body.locals[i];
    if (replay_bind(&examples->first, local->variable, run_local(examples, local)))
      map_put(&examples->calls, local->variable, (void *)local->value, builder->error);
  }
}

void lockstep_destroy(Lockstep *examples) {
  map_destroy(&examples->first.bindings);
  map_destroy(&examples->all);
  map_destroy(&examples->calls);
}
