/* The operation that asks for a gradient. compiler/expand.c replaces its calls. */
#include "ops/operator.h"
#include "ops/tensor/rules.h"
#include "types/notation.h"

static bool check_variable(Builder *builder, const Type *type) {
  if (type_is_tensors(type, DTYPES_FLOAT)) return true;
  bool placed = type_contains(type, TYPE_FEDERATED);
  builder_fail(builder, placed ? "placement" : "gradient",
               "grad needs float32 or float64 tensors, or structs of them, but found %s",
               type_label(type).text);
  builder_hint(builder, placed ? "take the gradient where the value is, inside federated_map"
                               : "pass only the floats, and let the function capture the rest");
  return false;
}

static const Type *grad_type(Builder *builder, const Op *op, const Type *argument) {
  (void)op;
  const Type *function = argument->fields[0].type, *x = argument->fields[1].type;
  if (!check_variable(builder, x)) return NULL;
  if (function->parameter == NULL || !type_accepts(function->parameter, x))
    return builder_fail(builder, "type", "grad needs a function of %s, but found %s",
                        type_label(x).text, type_label(function).text);
  const Type *value = function->result;
  const Type *loss = value->kind == TYPE_STRUCT && value->count > 0 ? value->fields[0].type : value;
  if (loss->kind != TYPE_TENSOR || loss->shape.rank != 0 ||
      !dtype_in(loss->shape.dtype, DTYPES_FLOAT)) {
    builder_fail(builder, "gradient", "grad needs a function that gives one float, but found %s",
                 type_label(value).text);
    return builder_hint(builder, "reduce_sum turns a tensor into one number; to give more, "
                                 "return a struct whose first field is that number");
  }
  Field fields[] = {{.name = "value", .type = value},
                    {.name = "gradient", .type = function->parameter}};
  return type_struct(builder->types, fields, COUNT_OF(fields), builder->error);
}

/* An untyped integer becomes a float, as it does for any operation of floats. */
static const Node *as_floats(Builder *builder, const Node *x) {
  const Node **leaves = build_leaves(builder, x);
  if (leaves == NULL) return NULL;
  bool changed = false;
  for (size_t i = 0; i < x->type->leaf_count; i++) {
    if (!node_is_untyped(leaves[i])) continue;
    leaves[i] = build_cast(builder, leaves[i], DTYPE_FLOAT32);
    changed = true;
  }
  return changed ? build_from_leaves(builder, x->type, leaves) : x;
}

static const Node *grad_build(Builder *builder, const Op *op, const Argument *arguments) {
  if (builder_failed(builder)) return NULL;
  const Node *function = arguments[0].node, *x = arguments[1].node;
  if (function == NULL)
    x = as_floats(builder, x);
  else if (function->type->parameter != NULL && !type_contains(x->type, TYPE_FEDERATED))
    x = build_conform(builder, x, function->type->parameter, "the argument of grad");
  if (x == NULL || !check_variable(builder, x->type)) return NULL;
  return call_op(builder, op, build_function(builder, &arguments[0], x->type), x);
}

const Op op_grad = {
    .name = "grad",
    .summary = "Gives a function's value at x, and its gradient there.",
    .kind = OP_GRAD,
    .parameters = {{"function", PARAMETER_FUNCTION, false}, VALUE("x")},
    .build = grad_build,
    .type = grad_type,
};
