/* Struct arithmetic, and the typing of untyped numbers. */
#include "kernels/dispatch.h"
#include "ops/tensor/rules.h"
#include "types/notation.h"

const Node *build_op(Builder *builder, const Op *op, const Node *const *operands, size_t count) {
  const Node *all[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++)
    all[i] = i < count ? operands[i] : build_integers(builder, &(int64_t){0}, 0);
  return build_intrinsic(builder, op, all);
}

static const Node *cast_literal(Builder *builder, DType from, const void *number, DType to) {
  if (builder_failed(builder) || !kernels_start(builder->error)) return NULL;
  Value *scalar = value_tensor(&(Shape){.dtype = to}, builder->error);
  if (scalar == NULL) return NULL;
  cast_loop(from, to)(1, scalar->data, &number, 0);
  return node_literal(builder, scalar);
}

const Node *build_scalar(Builder *builder, DType dtype, double value) {
  return cast_literal(builder, DTYPE_FLOAT64, &value, dtype);
}

const Node *build_zeros(Builder *builder, const Type *type) {
  if (builder_failed(builder)) return NULL;
  if (!type_is_tensors(type, DTYPES_ALL) || !type->known)
    return builder_fail(builder, "shape", "zeros need tensors of known shapes, but found %s",
                        type_label(type).text);
  if (type->kind == TYPE_TENSOR)
    return call_op(builder, &op_zeros,
                   build_integers(builder, type->shape.dims, (size_t)type->shape.rank),
                   build_one_integer(builder, type->shape.dtype));
  const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++) fields[i] = build_zeros(builder, type->fields[i].type);
  return build_struct_like(builder, type, fields);
}

/* ---- Mapping over structs ---- */

typedef const Node *LeafBuilder(Builder *builder, const Op *op, const Node **operands);

typedef struct {
  const Op *op;
  size_t count;
  LeafBuilder *build_leaf;
} Mapping;

/* Adds the struct's field names to those of the operands before it, `first` among them. */
static bool merge_names(Builder *builder, const Op *op, const Type *first, const Type *type,
                        const char **names) {
  bool agree = type->count == first->count;
  for (size_t i = 0; agree && i < type->count; i++) {
    const char *name = type->fields[i].name;
    if (names[i] == NULL) names[i] = name;
    agree = name == NULL || strcmp(name, names[i]) == 0;
  }
  if (agree) return true;
  builder_fail(builder, "type", "%s needs structs with the same fields, but found %s and %s",
               op->name, type_label(first).text, type_label(type).text);
  builder_hint(builder, "fields are paired by position, so their number and order must agree");
  return false;
}

static const Node *map_leaves(Builder *builder, const Mapping *mapping, const Node **operands) {
  if (builder_failed(builder)) return NULL;
  const Type *first = NULL;
  for (size_t i = 0; i < mapping->count && first == NULL; i++)
    if (operands[i]->type->kind == TYPE_STRUCT) first = operands[i]->type;
  if (first == NULL) return mapping->build_leaf(builder, mapping->op, operands);

  const char **names = builder_allocate(builder, first->count, sizeof *names);
  const Node **fields = builder_allocate(builder, first->count, sizeof *fields);
  if (names == NULL || fields == NULL) return NULL;
  for (size_t i = 0; i < mapping->count; i++)
    if (operands[i]->type->kind == TYPE_STRUCT &&
        !merge_names(builder, mapping->op, first, operands[i]->type, names))
      return NULL;
  for (size_t field = 0; field < first->count; field++) {
    const Node *parts[MAX_PARAMETERS];
    memcpy(parts, operands, sizeof parts);
    for (size_t i = 0; i < mapping->count; i++)
      if (parts[i]->type->kind == TYPE_STRUCT) parts[i] = build_select(builder, parts[i], field);
    fields[field] = map_leaves(builder, mapping, parts);
    if (fields[field] != NULL) continue;
    if (names[field] != NULL) error_add_note(builder->error, "in the field `%s`", names[field]);
    return NULL;
  }
  return node_struct(builder, fields, names, first->count);
}

static const Node *refuse_placed(Builder *builder, const Mapping *mapping,
                                 const Node *const *operands, const Type *placed) {
  const Type *server = NULL, *clients = NULL;
  for (size_t i = 0; i < mapping->count; i++) {
    if (type_is_at(operands[i]->type, &placement_server)) server = operands[i]->type;
    if (type_is_at(operands[i]->type, &placement_clients)) clients = operands[i]->type;
  }
  if (server != NULL && clients != NULL) {
    builder_fail(builder, "placement", "%s cannot combine %s with %s: they are in different places",
                 mapping->op->name, type_label(server).text, type_label(clients).text);
    return builder_hint(builder, "to use the server's value at the clients, broadcast it first "
                                 "with federated_broadcast, then compute inside federated_map");
  }
  builder_fail(builder, "placement", "%s works on unplaced values, but found %s", mapping->op->name,
               type_label(placed).text);
  return builder_hint(builder, "compute where the value is, with federated_map(function, value)");
}

static const Node *map_structs(Builder *builder, const Op *op, const Argument *arguments,
                               LeafBuilder *build_leaf) {
  if (builder_failed(builder)) return NULL;
  Mapping mapping = {op, op_parameter_count(op), build_leaf};
  assert(mapping.count > 0);
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < mapping.count; i++)
    if ((operands[i] = arguments[i].node) == NULL)
      return builder_fail(builder, "type", "%s needs a tensor for `%s`, but found a function",
                          op->name, op->parameters[i].name);
  for (size_t i = 0; i < mapping.count; i++) {
    const Type *type = operands[i]->type;
    if (type_contains(type, TYPE_FEDERATED))
      return refuse_placed(builder, &mapping, operands, type);
    if (type_is_tensors(type, DTYPES_ALL)) continue;
    builder_fail(builder, "type", "%s needs a tensor or a struct of tensors for `%s`, but found %s",
                 op->name, op->parameters[i].name, type_label(type).text);
    if (type_contains(type, TYPE_SEQUENCE))
      builder_hint(builder, "reach the elements of a sequence with sequence_map");
    return NULL;
  }
  return map_leaves(builder, &mapping, operands);
}

/* ---- Untyped numbers ---- */

static const Node *give_dtype(Builder *builder, const Node *number, DType dtype) {
  return build_conform(builder, number, type_scalar(builder->types, dtype, builder->error),
                       "the number");
}

/* Numbers that meet only numbers are computed at once, in 64 bits, and stay untyped. */
static const Node *fold_numbers(Builder *builder, const Op *op, const Node **operands,
                                DType dtype) {
  Value *values[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Node *literal = give_dtype(builder, operands[i], dtype);
    if (literal == NULL) return NULL;
    values[i] = literal->literal.value;
  }
  Value *result = kernels_start(builder->error) ? op_run_tensor(op, values, builder->error) : NULL;
  if (result == NULL) {
    error_locate(builder->error, builder->span);
    return NULL;
  }
  if (result->dtype == DTYPE_BOOL) return node_literal(builder, result);
  const Node *number = dtype == DTYPE_INT64 ? build_integer(builder, value_integer(result, 0))
                                            : build_float(builder, *(const double *)result->data);
  value_release(result);
  return number;
}

static const Node *elementwise_leaf(Builder *builder, const Op *op, const Node **operands) {
  size_t count = op_parameter_count(op), first = op == &op_select ? 1 : 0;
  DType dtype = DTYPE_INVALID;
  bool real = !dtype_in(DTYPE_INT64, op->dtypes), wide = false;
  for (size_t i = first; i < count; i++) {
    DType own = operands[i]->type->shape.dtype;
    if (!node_is_untyped(operands[i])) dtype = own;
    real |= own == DTYPE_FLOAT32;
    wide |= own == DTYPE_INT64;
  }
  if (dtype == DTYPE_INVALID && first == 0 && op->dtypes != DTYPES_BOOL)
    return fold_numbers(builder, op, operands, real ? DTYPE_FLOAT64 : DTYPE_INT64);
  if (dtype == DTYPE_INVALID) dtype = real ? DTYPE_FLOAT32 : wide ? DTYPE_INT64 : DTYPE_INT32;
  /* A number that cannot take the dtype keeps its own, and the shape rule explains the clash. */
  for (size_t i = first; i < count; i++)
    if (node_is_untyped(operands[i]) &&
        dtype_in(dtype, operands[i]->literal.untyped->is_float ? DTYPES_INEXACT : DTYPES_NUMBER))
      operands[i] = give_dtype(builder, operands[i], dtype);
  return build_intrinsic(builder, op, operands);
}

static const Node *like_leaf(Builder *builder, const Op *op, const Node **operands) {
  if (op_parameter_count(op) == 2 && node_is_untyped(operands[0]))
    operands[0] = give_dtype(builder, operands[0], operands[1]->type->shape.dtype);
  return build_intrinsic(builder, op, operands);
}

static const Node *cast_leaf(Builder *builder, const Op *op, const Node **operands) {
  const Node *x = operands[0], *written = operands[1];
  assert(written != NULL);
  int64_t number = literal_count(written) == 1 ? literal_integer(written, 0) : 0;
  DType dtype = number > 0 && number < DTYPE_LIMIT ? (DType)number : DTYPE_INVALID;
  if (node_is_untyped(x) && dtype_in(dtype, DTYPES_NUMBER | DTYPES_BOOL)) {
    const Untyped *untyped = x->literal.untyped;
    return untyped->is_float ? build_scalar(builder, dtype, untyped->real)
                             : cast_literal(builder, DTYPE_INT64, &untyped->integer, dtype);
  }
  return x->type->shape.dtype == dtype ? x : build_intrinsic(builder, op, operands);
}

const Node *build_elementwise(Builder *builder, const Op *op, const Argument *arguments) {
  return map_structs(builder, op, arguments, elementwise_leaf);
}

const Node *build_each_like(Builder *builder, const Op *op, const Argument *arguments) {
  return map_structs(builder, op, arguments, like_leaf);
}

const Node *build_each_cast(Builder *builder, const Op *op, const Argument *arguments) {
  return map_structs(builder, op, arguments, cast_leaf);
}

const Node *build_cast(Builder *builder, const Node *value, DType dtype) {
  Argument arguments[MAX_PARAMETERS] = {{.node = value},
                                        {.node = build_one_integer(builder, dtype)}};
  return build_each_cast(builder, &op_cast, arguments);
}
