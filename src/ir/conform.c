/* Literals, and giving a value the exact type that its use asks for. */
#include <inttypes.h>
#include <string.h>

#include "ir/builder.h"
#include "ir/op.h"
#include "ir/walk.h"
#include "kernels/dispatch.h"
#include "types/notation.h"

static const Node *build_tensor(Builder *builder, const Shape *shape, const void *data) {
  if (builder_failed(builder)) return NULL;
  return node_literal(builder, value_tensor_copy(shape, data, builder->error));
}

const Node *build_bool(Builder *builder, bool value) {
  return build_tensor(builder, &(Shape){.dtype = DTYPE_BOOL}, &(uint8_t){value});
}

const Node *build_integers(Builder *builder, const int64_t *values, size_t count) {
  return build_tensor(builder, &(Shape){DTYPE_INT64, 1, {(int64_t)count}}, values);
}

static const Node *build_number(Builder *builder, const Untyped *number, DType dtype) {
  if (builder_failed(builder) || !kernels_start(builder->error)) return NULL;
  _Alignas(16) char element[16];
  const void *written = number->is_float ? (const void *)&number->real : &number->integer;
  cast_loop(number->is_float ? DTYPE_FLOAT64 : DTYPE_INT64, dtype)(1, element, &written, 0);
  return build_tensor(builder, &(Shape){.dtype = dtype}, element);
}

static const Node *build_untyped(Builder *builder, Untyped number, DType dtype) {
  const Node *typed = build_number(builder, &number, dtype);
  Untyped *kept = builder_allocate(builder, 1, sizeof *kept);
  Node *node = builder_allocate(builder, 1, sizeof *node);
  if (node == NULL) return NULL;
  *kept = number;
  *node = *typed;
  node->literal.untyped = kept;
  return node;
}

const Node *build_integer(Builder *builder, int64_t value) {
  DType dtype = value >= INT32_MIN && value <= INT32_MAX ? DTYPE_INT32 : DTYPE_INT64;
  return build_untyped(builder, (Untyped){false, value, (double)value}, dtype);
}

const Node *build_float(Builder *builder, double value) {
  return build_untyped(builder, (Untyped){true, 0, value}, DTYPE_FLOAT32);
}

static bool number_fits(const Untyped *number, DType dtype) {
  if (dtype_in(dtype, DTYPES_INEXACT)) return true;
  if (number->is_float || !dtype_in(dtype, DTYPES_INTEGER)) return false;
  bool is_signed = dtype_in(dtype, DTYPES_SIGNED);
  size_t bits = 8 * dtype_size(dtype) - is_signed;
  if (number->integer < 0) return is_signed && (uint64_t)~number->integer >> bits == 0;
  return bits == 64 || (uint64_t)number->integer >> bits == 0;
}

static bool same_names(const Field *wanted, const Field *given) {
  return given->name == NULL || (wanted->name != NULL && strcmp(wanted->name, given->name) == 0);
}

/* Like type_accepts, except that untyped numbers may still choose their dtype. */
static bool can_conform(const Node *value, const Type *type) {
  if (type_accepts(type, value->type)) return true;
  if (node_is_untyped(value))
    return type->kind == TYPE_TENSOR && type->shape.rank <= 0 &&
           number_fits(value->literal.untyped, type->shape.dtype);
  if (value->kind == NODE_LAMBDA)
    return type->kind == TYPE_FUNCTION && type_accepts(value->type->parameter, type->parameter) &&
           can_conform(lambda_body(value).result, type->result);
  if (value->kind != NODE_STRUCT || type->kind != TYPE_STRUCT || type->count != value->type->count)
    return false;
  for (size_t i = 0; i < type->count; i++)
    if (!same_names(&type->fields[i], &value->type->fields[i]) ||
        !can_conform(value->fields[i], type->fields[i].type))
      return false;
  return true;
}

static const Node *conform(Builder *builder, const Node *value, const Type *type);

static const Node *conform_struct(Builder *builder, const Node *value, const Type *type) {
  if (value->type == type && value->kind != NODE_STRUCT) return value;
  const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
  bool changed = value->type != type;
  for (size_t i = 0; fields != NULL && i < type->count; i++) {
    fields[i] = conform(builder, build_select(builder, value, i), type->fields[i].type);
    changed = changed || fields[i] != value->fields[i];
  }
  return changed || fields == NULL ? build_struct_like(builder, type, fields) : value;
}

static const Node *conform(Builder *builder, const Node *value, const Type *type) {
  if (builder_failed(builder)) return NULL;
  if (type->kind == TYPE_STRUCT) return conform_struct(builder, value, type);
  if (node_is_untyped(value))
    value = build_number(builder, value->literal.untyped, type->shape.dtype);
  if (value == NULL || value->type == type) return value;
  if (type->kind == TYPE_FUNCTION) {
    Scope scope;
    const Node *parameter = scope_open(builder, &scope, NULL, type->parameter);
    const Node *result = conform(builder, build_call(builder, value, parameter), type->result);
    return scope_close(builder, &scope, result);
  }
  const Type *widening = type_function(builder->types, type, type, builder->error);
  return build_call(builder, node_intrinsic(builder, &op_identity, widening), value);
}

bool hint_move(Builder *builder, const Placement *from, const Placement *to) {
  if (from == NULL || to == NULL || from == to) return false;
  if (!placement_runs(from) || !placement_runs(to))
    builder_hint(builder, "%s", placement_name_rule);
  else if (placement_is_inside(from, to))
    builder_hint(builder, "aggregate it first, as with federated_sum or federated_mean");
  else if (!placement_is_inside(to, from))
    builder_hint(builder,
                 "neither %s nor %s is inside the other, so aggregate it and then broadcast it",
                 from->name, to->name);
  else if (placement_is_custom(to))
    builder_hint(builder, "broadcast it first with federated_broadcast(value, %s)", to->name);
  else
    builder_hint(builder, "broadcast it first with federated_broadcast");
  return true;
}

static const Node *refuse(Builder *builder, const Node *value, const Type *type, const char *what) {
  const Type *found = value->type;
  bool placement = found->placement != type->placement;
  builder_fail(builder, placement ? "placement" : "type", "%s should be %s, but is %s", what,
               type_label(type).text, type_label(found).text);
  if (hint_move(builder, found->placement, type->placement)) return NULL;
  if (placement && found->placement == NULL)
    return builder_hint(builder, "place it first with federated_value");
  if (placement) return builder_hint(builder, "work on a placed value inside federated_map");
  if (found->kind != TYPE_TENSOR || type->kind != TYPE_TENSOR)
    return builder_hint(builder, "fields are matched by position, and their names must agree");
  if (found->shape.dtype == type->shape.dtype)
    return builder_hint(builder, "change its shape with reshape, or use ? for a size that varies");
  if (node_is_untyped(value) && !value->literal.untyped->is_float && type->shape.rank <= 0)
    return builder_hint(builder, "%" PRId64 " is not a value of %s",
                        value->literal.untyped->integer, dtype_name(type->shape.dtype));
  return builder_hint(builder, "nothing is converted silently: use cast(x, %s)",
                      dtype_name(type->shape.dtype));
}

const Node *build_conform(Builder *builder, const Node *value, const Type *type, const char *what) {
  if (builder_failed(builder)) return NULL;
  return can_conform(value, type) ? conform(builder, value, type)
                                  : refuse(builder, value, type, what);
}
