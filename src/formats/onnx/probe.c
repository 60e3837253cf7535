#include "formats/onnx/probe.h"

#include "ir/computation.h"
#include "ir/op.h"
#include "kernels/dispatch.h"
#include "ops/tensor.h"

enum { MAX_FOLDED_ELEMENTS = 1 << 16, MAX_FOLD_DEPTH = 128 };

typedef struct {
  const Node *call; /* of a tensor operation, or NULL */
  const Op *op;
  Shape shapes[PROBE_COUNT];
  int64_t before_rows;
  bool varies; /* its value may depend on the number of rows */
  bool is_folded[PROBE_COUNT];
  const Value *values[PROBE_COUNT];
} Probed;

Probe probe_start(Builder *builder, int64_t few_rows, int64_t many_rows) {
  const Scope *scope = builder->scope;
  return (Probe){
      builder, {few_rows, many_rows}, scope, scope != NULL ? scope->locals.count : 0, {0}};
}

void probe_destroy(Probe *probe) { map_destroy(&probe->tensors); }

static const void *key_of(const Node *atom) {
  return atom->kind == NODE_REFERENCE ? (const void *)atom->reference : atom;
}

static Probed *find(const Probe *probe, const Node *atom) {
  return map_get(&probe->tensors, key_of(atom));
}

static Probed *add(Probe *probe, const void *key, const Type *type) {
  Probed *probed = builder_allocate(probe->builder, 1, sizeof *probed);
  if (probed == NULL || !map_put(&probe->tensors, key, probed, probe->builder->error)) return NULL;
  for (size_t which = 0; which < PROBE_COUNT; which++) probed->shapes[which] = type->shape;
  return probed;
}

bool probe_add_batch(Probe *probe, const Node *tensor) {
  Probed *probed = builder_failed(probe->builder) ? NULL : add(probe, key_of(tensor), tensor->type);
  if (probed == NULL) return false;
  for (size_t which = 0; which < PROBE_COUNT; which++)
    probed->shapes[which].dims[0] = probe->rows[which];
  probed->before_rows = 1;
  probed->varies = true;
  return shape_check(&probed->shapes[PROBE_COUNT - 1], probe->builder->error);
}

Shape probe_shape(const Probe *probe, const Node *tensor, size_t which) {
  const Probed *probed = find(probe, tensor);
  return probed != NULL ? probed->shapes[which] : tensor->type->shape;
}

int64_t probe_size_before_rows(const Probe *probe, const Node *tensor) {
  const Probed *probed = find(probe, tensor);
  return probed != NULL ? probed->before_rows : 0;
}

static TensorCall call_at(const Probe *probe, const Probed *probed, size_t which) {
  TensorCall described = {.op = probed->op};
  for (size_t i = 0; i < op_parameter_count(described.op); i++) {
    const Node *operand = call_operand(probed->call, i);
    described.shapes[i] = probe_shape(probe, operand, which);
    if (parameter_is_literal(&described.op->parameters[i]))
      described.integers[i] = operand->literal.value->data;
  }
  return described;
}

/* ---- Sizes ---- */

static bool has_sizes(const Shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] == UNKNOWN) return false;
  return shape->rank != UNKNOWN;
}

/* The only unknown axis, or -1. */
static int rows_axis(const Shape *shape) {
  int found = -1, count = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] == UNKNOWN) found = axis, count++;
  return count == 1 ? found : -1;
}

static int64_t before_rows_in_reshape(const Probe *probe, const Node *source, const Shape *result,
                                      int axis) {
  const Shape *old = &source->type->shape;
  if (rows_axis(old) < 0) return 0;
  int64_t before = shape_product(old, 0, rows_axis(old)) * probe_size_before_rows(probe, source);
  int64_t leading = shape_product(result, 0, axis);
  return leading > 0 && before % leading == 0 ? before / leading : 0;
}

static int64_t before_rows(const Probe *probe, const Probed *probed) {
  const Node *call = probed->call;
  const Op *op = probed->op;
  int axis = rows_axis(&call->type->shape);
  if (axis < 0) return 0;
  int64_t size = probed->shapes[1].dims[axis], found = 0;
  int64_t multiple = size / probe->rows[1];
  if (multiple < 1 || size != multiple * probe->rows[1] ||
      probed->shapes[0].dims[axis] != multiple * probe->rows[0])
    return 0;
  if (op == &op_reshape || op == &op_reshape_like) {
    found = before_rows_in_reshape(probe, call_operand(call, 0), &call->type->shape, axis);
    return found > 0 && multiple % found == 0 ? found : multiple == 1;
  }
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Node *operand = call_operand(call, i);
    int own_axis = rows_axis(&operand->type->shape);
    if (own_axis < 0 || probe_shape(probe, operand, 1).dims[own_axis] != size) continue;
    int64_t own = probe_size_before_rows(probe, operand);
    if (own == 0 || (found != 0 && own != found)) return multiple == 1;
    found = own;
  }
  return multiple == 1 ? 1 : found;
}

static bool add_local(Probe *probe, const Local *local) {
  Probed *probed = add(probe, local->variable, local->value->type);
  const Op *op = node_called_op(local->value);
  if (probed == NULL || op == NULL || op->kind != OP_TENSOR || op->impure) return probed != NULL;
  probed->call = local->value;
  probed->op = op;
  bool is_sized = true;
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Node *operand = call_operand(probed->call, i);
    const Probed *own = find(probe, operand);
    bool has_own = has_sizes(&operand->type->shape);
    is_sized &= has_own;
    probed->varies |=
        !has_own || (op->parameters[i].kind != PARAMETER_SHAPE && own != NULL && own->varies);
  }
  /* With many rows, a size may not fit the int32 that holds it for a real batch. */
  if (is_sized || op == &op_size) return true;
  for (size_t which = 0; which < PROBE_COUNT; which++) {
    TensorCall call = call_at(probe, probed, which);
    Error problem = {0};
    if (op_result_shape(&call, &probed->shapes[which], &problem)) continue;
    builder_fail(probe->builder, "shape", "the graph does not work for every number of rows: %s",
                 problem.message);
    builder_hint(probe->builder, "in the model's code, write x.shape[0] for the number of rows, "
                                 "and not a number or len(x)");
    return false;
  }
  probed->before_rows = before_rows(probe, probed);
  return true;
}

static bool advance_scope(Probe *probe, const Scope *scope) {
  if (scope == NULL) return true;
  if (scope != probe->scope && !advance_scope(probe, scope->outer)) return false;
  size_t first = scope == probe->scope ? probe->first_local : 0, at = scope->locals.count;
  while (at > first && map_get(&probe->tensors, scope->locals.items[at - 1].variable) == NULL) at--;
  for (; at < scope->locals.count; at++)
    if (!add_local(probe, &scope->locals.items[at])) return false;
  return true;
}

bool probe_advance(Probe *probe) {
  return !builder_failed(probe->builder) && advance_scope(probe, probe->builder->scope);
}

/* ---- Values ---- */

static const Value *fold(Probe *probe, const Node *atom, size_t which, int depth);

static const Value *run(Probe *probe, const Probed *probed, size_t which, int depth) {
  Builder *builder = probe->builder;
  const Shape *shape = &probed->shapes[which];
  if (!has_sizes(shape) || shape_elements(shape) > MAX_FOLDED_ELEMENTS) return NULL;
  TensorCall call = call_at(probe, probed, which);
  const void *data[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(call.op); i++) {
    if (!has_sizes(&call.shapes[i])) return NULL;
    if (call.op->parameters[i].kind == PARAMETER_SHAPE) continue;
    const Value *operand = fold(probe, call_operand(probed->call, i), which, depth + 1);
    if (operand == NULL) return NULL;
    data[i] = operand->data;
  }
  if (!builder_spend(builder, shape_elements(shape) / 64) || !kernels_start(builder->error))
    return NULL;
  Value *result = op_run_call(&call, data, NULL, builder->error);
  if (builder->error->status == HANSA_RUN_ERROR) builder->error->status = HANSA_PROGRAM_ERROR;
  return arena_keep(builder->arena, result, builder->error);
}

static const Value *fold(Probe *probe, const Node *atom, size_t which, int depth) {
  if (atom->kind == NODE_LITERAL) return atom->literal.value;
  if (atom->kind == NODE_PARAMETER) return atom->frozen->tensor;
  Probed *probed = find(probe, atom);
  if (probed == NULL || probed->call == NULL || depth == MAX_FOLD_DEPTH) return NULL;
  if (!probed->varies) which = 0;
  if (!probed->is_folded[which]) probed->values[which] = run(probe, probed, which, depth);
  probed->is_folded[which] = true;
  return probed->values[which];
}

const Value *probe_value(Probe *probe, const Node *tensor, size_t which) {
  const Value *value = builder_failed(probe->builder) ? NULL : fold(probe, tensor, which, 0);
  return value != NULL && value->count <= MAX_FOLDED_ELEMENTS ? value : NULL;
}
