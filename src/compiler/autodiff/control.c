/* Reverse mode across branches and loops. The way back computes a branch or a step again, so a loop
 * saves only its carries, and their products with weights. The cotangents of what a function
 * captures pass through it, and come out with its share added. */
#include "compiler/autodiff/sweep.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/tensor.h"

static void set_cotangents(Builder *builder, Strands strands, const Node *cotangents) {
  for (size_t i = 0; i < strands.count; i++)
    strands.items[i]->cotangent = build_select(builder, cotangents, i);
}

static void add_cotangents(Sweep *sweep, Strands strands, const Node *cotangents) {
  for (size_t i = 0; i < strands.count; i++)
    cotangent_add(sweep, strands.items[i], build_select(sweep->builder, cotangents, i));
}

/* The strands of a part at the positions where those of the guide are active. */
static Strands where_active(Sweep *sweep, Part *part, Part *guide) {
  Strands all = strands_of(&sweep->activity, part), guides = strands_of(&sweep->activity, guide);
  Strands chosen = {all.items, 0};
  for (size_t i = 0; i < all.count && i < guides.count; i++)
    if (strand_is_active(guides.items[i])) chosen.items[chosen.count++] = all.items[i];
  return chosen;
}

/* What the function prints was shown on the way forward. */
static void compute_again(Sweep *sweep, const Node *lambda, const Node *argument) {
  bool outer = sweep->replay.drops_prints;
  sweep->replay.drops_prints = true;
  sweep_forward(sweep, lambda, argument);
  sweep->replay.drops_prints = outer;
}

/* ---- Branches ---- */

static const Node *branch_backward(Sweep *sweep, const Node *branch, Part *result,
                                   Strands captured) {
  Builder *builder = sweep->builder;
  const Node **before = builder_allocate(builder, captured.count, sizeof *before);
  if (before == NULL) return NULL;
  for (size_t i = 0; i < captured.count; i++) before[i] = captured.items[i]->cotangent;
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  compute_again(sweep, branch, NULL);
  Strands results = strands_of(&sweep->activity, result);
  Strands given =
      strands_of(&sweep->activity, part_of(&sweep->activity, lambda_body(branch).result));
  for (size_t i = 0; i < given.count; i++)
    cotangent_add(sweep, given.items[i], results.items[i]->cotangent);
  sweep_backward(sweep, branch);
  const Node *after = cotangents_full(sweep, captured);
  for (size_t i = 0; i < captured.count; i++) captured.items[i]->cotangent = before[i];
  return scope_close(builder, &scope, after);
}

void if_backward(Sweep *sweep, const Local *local) {
  const Node *call = local->value, *condition = replay_node(&sweep->replay, call_operand(call, 0));
  Part *result = part_of_variable(&sweep->activity, local->variable);
  Strands captured = captured_strands(&sweep->activity, call);
  const Node *first = branch_backward(sweep, call_operand(call, 1), result, captured);
  const Node *second = branch_backward(sweep, call_operand(call, 2), result, captured);
  set_cotangents(sweep->builder, captured,
                 call_op(sweep->builder, &op_if_else, condition, first, second));
}

/* ---- Loops ---- */

static const Node *open_step(Builder *builder, Scope *scope, const Node *sequence,
                             const Node *zero) {
  const Type *pair = builder_failed(builder) ? NULL
                                             : type_pair(builder->types, zero->type,
                                                         sequence->type->member, builder->error);
  return scope_open(builder, scope, NULL, pair);
}

static const Node *step_argument(Builder *builder, const Node *step, const Node *argument) {
  return build_conform(builder, argument, step->type->parameter, "the argument of a step");
}

/* Sequences do not nest, so those in a carry are saved stacked. Applies stack or unstack to the
 * leaves that are sequences in the type. */
static const Node *on_sequences(Builder *builder, const Op *op, const Node *value,
                                const Type *type) {
  if (builder_failed(builder) || !type_contains(type, TYPE_SEQUENCE)) return value;
  if (type->kind == TYPE_SEQUENCE) return call_op(builder, op, value);
  const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = on_sequences(builder, op, build_select(builder, value, i), type->fields[i].type);
  return build_struct_like(builder, type, fields);
}

typedef struct {
  const Variable **items;
  size_t count;
} Products;

static bool is_at_most_a_few_times(const Shape *product, const Shape *carry) {
  enum { MOST_TIMES = 8 };
  int last = carry->rank - 1;
  if (last < 0 || product->rank != carry->rank) return false;
  for (int axis = 0; axis < last; axis++)
    if (product->dims[axis] != carry->dims[axis]) return false;
  return product->dims[last] != UNKNOWN && product->dims[last] / MOST_TIMES <= carry->dims[last];
}

/* As in a recurrent layer, where it is most of a step's work and so is worth its memory. */
static bool is_product_of_carry(const Node *step, const Node *value) {
  if (node_called_op(value) != &op_matmul) return false;
  size_t leaf = 0;
  const Node *left = call_operand(value, 0), *root = selection_root(left, &leaf);
  return root->kind == NODE_REFERENCE && root->reference == step->lambda.parameter &&
         leaf < step->type->parameter->fields[0].type->leaf_count &&
         is_at_most_a_few_times(&value->type->shape, &left->type->shape);
}

/* A sum that broadcasts the term does not count, since it may be far larger. */
static bool adds_to(const Node *value, const Variable *term) {
  for (size_t i = 0; i < 2 && node_called_op(value) == &op_add; i++) {
    const Node *operand = call_operand(value, i);
    if (operand->kind == NODE_REFERENCE && operand->reference == term)
      return operand->type == value->type;
  }
  return false;
}

/* Each is taken after what is added to it, so that the way back need not read those terms. */
static Products products_to_save(Builder *builder, const Node *step) {
  Body body = lambda_body(step);
  Products products = {builder_allocate(builder, body.count, sizeof *products.items), 0};
  for (size_t i = 0; products.items != NULL && i < body.count; i++) {
    const Local *local = &body.locals[i];
    size_t at = 0;
    while (at < products.count && !adds_to(local->value, products.items[at])) at++;
    if (at == products.count && is_product_of_carry(step, local->value)) products.count++;
    if (at < products.count) products.items[at] = local->variable;
  }
  return products;
}

/* Those of the step that has just been replayed, as a struct. */
static const Node *saved_products(Sweep *sweep, const Node *step) {
  Products products = products_to_save(sweep->builder, step);
  const Node **fields = builder_allocate(sweep->builder, products.count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < products.count; i++)
    fields[i] = map_get(&sweep->replay.bindings, products.items[i]);
  return node_struct(sweep->builder, fields, NULL, products.count);
}

/* Has the step take its products from such a struct, when it is next computed. */
static void use_products(Sweep *sweep, const Node *step, const Node *saved) {
  Products products = products_to_save(sweep->builder, step);
  for (size_t i = 0; i < products.count; i++) {
    const Node *product = build_select(sweep->builder, saved, i);
    if (product != NULL)
      map_put(&sweep->products, products.items[i], (void *)product, sweep->builder->error);
  }
}

const Node *loop_forward(Sweep *sweep, const Local *local) {
  Builder *builder = sweep->builder;
  const Node *call = local->value, *step = call_operand(call, 2);
  bool scans = node_called_op(call)->kind == OP_SCAN;
  const Node *sequence = replay_node(&sweep->replay, call_operand(call, 0));
  const Node *zero = replay_node(&sweep->replay, call_operand(call, 1));

  Scope scope;
  const Node *pair = open_step(builder, &scope, sequence, zero);
  const Node *next = replay_inline(&sweep->replay, step, step_argument(builder, step, pair));
  const Node *kept = on_sequences(builder, &op_stack, build_select(builder, pair, 0),
                                  step->type->parameter->fields[0].type);
  kept = build_tuple(builder, kept, saved_products(sweep, step));
  if (scans) {
    kept = build_tuple(builder, kept, build_select(builder, next, 1));
    next = build_select(builder, next, 0);
  }
  const Node *saving = scope_close(builder, &scope, build_tuple(builder, next, kept));
  const Node *scan = call_op(builder, &op_sequence_scan, sequence, zero, saving);

  const Node *result = build_select(builder, scan, 0), *saved = build_select(builder, scan, 1);
  if (scans) {
    result = build_tuple(builder, result, sequence_field(builder, saved, 1));
    saved = sequence_field(builder, saved, 0);
  }
  if (saved == NULL || !map_put(&sweep->saved, local->variable, (void *)saved, builder->error))
    return NULL;
  return result;
}

/* A loop, with the strands whose cotangents its way back needs. */
typedef struct {
  Loop loop;
  Strands carried, captured, elements, outputs;
  const Node *saved; /* NULL for a map */
} Reversal;

/* Zips by halves, which keeps the type of the elements shallow. */
static const Node *zip_all(Builder *builder, const Node *const *sequences, size_t count) {
  if (count == 1) return *sequences;
  const Node *first = zip_all(builder, sequences, count / 2);
  return call_op(builder, &op_sequence_zip, first,
                 zip_all(builder, sequences + count / 2, count - count / 2));
}

static void unzip_all(Builder *builder, const Node *element, const Node **parts, size_t count) {
  *parts = element;
  if (count == 1) return;
  unzip_all(builder, build_select(builder, element, 0), parts, count / 2);
  unzip_all(builder, build_select(builder, element, 1), parts + count / 2, count - count / 2);
}

/* The way back carries <of the carry, of what is captured>, and gives those of the element. Each
 * of its own elements holds what the step saved, its element, and its output's cotangents. */
static const Node *step_backward(Sweep *sweep, const Reversal *reversal, const Node *sequence,
                                 const Node *zero) {
  Builder *builder = sweep->builder;
  const Loop *loop = &reversal->loop;
  size_t count = 1 + reversal->outputs.count;
  const Node **parts = builder_allocate(builder, count, sizeof *parts);
  if (parts == NULL) return NULL;
  Scope scope;
  const Node *pair = open_step(builder, &scope, sequence, zero);
  const Node *carry = build_select(builder, pair, 0);
  unzip_all(builder, build_select(builder, pair, 1), parts, count);
  const Node *argument = parts[0];
  if (reversal->saved != NULL) {
    const Node *saved = build_select(builder, argument, 0);
    use_products(sweep, loop->step, build_select(builder, saved, 1));
    argument =
        build_tuple(builder, build_select(builder, saved, 0), build_select(builder, argument, 1));
  }
  argument = on_sequences(builder, &op_unstack, argument, loop->step->type->parameter);
  compute_again(sweep, loop->step, step_argument(builder, loop->step, argument));
  map_destroy(&sweep->products);

  set_cotangents(builder, reversal->captured, build_select(builder, carry, 1));
  add_cotangents(sweep, where_active(sweep, loop->next, loop->carry),
                 build_select(builder, carry, 0));
  add_cotangents(sweep, where_active(sweep, loop->output, loop->outputs),
                 node_struct(builder, parts + 1, NULL, count - 1));
  sweep_backward(sweep, loop->step);

  const Node *carried = cotangents_full(sweep, reversal->carried);
  const Node *result = build_tuple(builder, carried, cotangents_full(sweep, reversal->captured));
  if (reversal->elements.count > 0)
    result = build_tuple(builder, result, cotangents_full(sweep, reversal->elements));
  return scope_close(builder, &scope, result);
}

static const Node *backward_sequence(Sweep *sweep, const Local *local, const Reversal *reversal) {
  Builder *builder = sweep->builder;
  size_t count = 1 + reversal->outputs.count;
  const Node **parts = builder_allocate(builder, count, sizeof *parts);
  if (parts == NULL) return NULL;
  const Node *saved = reversal->saved;
  parts[0] = replay_node(&sweep->replay, call_operand(local->value, saved != NULL ? 0 : 1));
  if (saved != NULL) parts[0] = call_op(builder, &op_sequence_zip, saved, parts[0]);
  for (size_t i = 1; i < count; i++)
    parts[i] = cotangent_full(sweep, reversal->outputs.items[i - 1]);
  return zip_all(builder, parts, count);
}

/* A step may take a wider carry than the loop gives, and the way back carries the wider one. */
static const Node *backward_zero(Sweep *sweep, const Reversal *reversal) {
  Builder *builder = sweep->builder;
  Strands last = where_active(sweep, reversal->loop.last, reversal->loop.carry);
  const Node **fields = builder_allocate(builder, last.count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < last.count; i++)
    fields[i] = build_conform(builder, cotangent_full(sweep, last.items[i]),
                              cotangent_type(sweep, reversal->carried.items[i]), "a cotangent");
  const Node *carried = node_struct(builder, fields, NULL, last.count);
  return build_tuple(builder, carried, cotangents_full(sweep, reversal->captured));
}

void loop_backward(Sweep *sweep, const Local *local) {
  Builder *builder = sweep->builder;
  Reversal reversal = {.saved = map_get(&sweep->saved, local->variable)};
  Loop *loop = &reversal.loop;
  if (!loop_describe(&sweep->activity, local, loop)) return;
  reversal.carried = where_active(sweep, loop->carry, loop->carry);
  reversal.captured = captured_strands(&sweep->activity, local->value);
  reversal.elements = where_active(sweep, loop->element, loop->element);
  reversal.outputs = where_active(sweep, loop->outputs, loop->outputs);
  bool ordered = reversal.carried.count > 0, scans = reversal.elements.count > 0;

  const Node *sequence = backward_sequence(sweep, local, &reversal);
  if (ordered) sequence = call_op(builder, &op_sequence_reverse, sequence);
  const Node *zero = backward_zero(sweep, &reversal);
  const Node *step = step_backward(sweep, &reversal, sequence, zero);
  const Node *result =
      call_op(builder, scans ? &op_sequence_scan : &op_sequence_reduce, sequence, zero, step);

  const Node *last = scans ? build_select(builder, result, 0) : result;
  set_cotangents(builder, reversal.captured, build_select(builder, last, 1));
  add_cotangents(sweep, where_active(sweep, loop->zero, loop->carry),
                 build_select(builder, last, 0));
  if (!scans) return;
  const Node *elements = build_select(builder, result, 1);
  if (ordered) elements = call_op(builder, &op_sequence_reverse, elements);
  Strands sources = where_active(sweep, loop->sequence, loop->element);
  for (size_t i = 0; i < sources.count; i++)
    cotangent_add(sweep, sources.items[i], sequence_field(builder, elements, i));
}
