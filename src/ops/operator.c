#include "ops/operator.h"

#include "ops/core/rules.h"

static bool is_integer_literal(const Node *node, int max_rank) {
  return node->kind == NODE_LITERAL && node->type->shape.rank <= max_rank &&
         dtype_in(node->type->shape.dtype, DTYPES_INTEGER | DTYPES_BOOL);
}

/* Gives NULL, with no error, for a node that is not integers known by now. */
static const Node *integer_vector(Builder *builder, const Node *node) {
  if (node == NULL) return build_integers(builder, (int64_t[]){0}, 0);
  bool listed = node->kind == NODE_STRUCT;
  if (!listed && !is_integer_literal(node, 1)) return NULL;
  size_t count = listed ? node->type->count : node->literal.value->count;
  int64_t *values = builder_allocate(builder, count + 1, sizeof *values);
  if (values == NULL) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (listed && !is_integer_literal(node->fields[i], 0)) return NULL;
    values[i] = listed ? value_integer(node->fields[i]->literal.value, 0)
                       : value_integer(node->literal.value, i);
  }
  return build_integers(builder, values, count);
}

/* What the parameter wants, if the argument is of another kind. Turns integers into a vector. */
static const char *prepare_argument(Builder *builder, const Parameter *parameter,
                                    Argument *argument) {
  const Node *node = argument->node;
  bool callback = node == NULL && argument->emit != NULL;
  bool function = callback || (node != NULL && node->type->kind == TYPE_FUNCTION);
  switch (parameter->kind) {
  case PARAMETER_VALUE:
  case PARAMETER_SHAPE: return function ? "a value" : NULL;
  case PARAMETER_FUNCTION: return function || node == NULL ? NULL : "a function";
  case PARAMETER_PLACEMENT:
    return (node != NULL ? node->kind == NODE_PLACEMENT : !callback) ? NULL : "a placement";
  case PARAMETER_INTEGERS:
  case PARAMETER_DTYPE: break;
  }
  argument->node = callback ? NULL : integer_vector(builder, node);
  if (argument->node != NULL) return NULL;
  return parameter->kind == PARAMETER_DTYPE ? "a dtype" : "integers that are known when compiling";
}

static bool prepare_arguments(Builder *builder, const Op *op, Argument *arguments) {
  for (size_t i = 0; i < op_parameter_count(op) && !builder_failed(builder); i++) {
    const Parameter *parameter = &op->parameters[i];
    const Node *node = arguments[i].node;
    if (node == NULL && arguments[i].emit == NULL && !parameter->optional) {
      builder_fail(builder, "argument", "%s needs an argument for `%s`", op->name, parameter->name);
      return false;
    }
    const char *wanted = prepare_argument(builder, parameter, &arguments[i]);
    if (wanted != NULL)
      builder_fail(builder, "type", "%s needs %s for `%s`, but got %s", op->name, wanted,
                   parameter->name, node == NULL ? "a function" : type_label(node->type).text);
  }
  return !builder_failed(builder);
}

static void *fail_placed_in_local(Builder *builder, const Type *type) {
  builder_fail(builder, "placement", "a local function cannot use the placed value %s",
               type_label(type).text);
  return builder_hint(
      builder, "pass it to federated_map as part of the value, and use its member%s",
      type_is_at(type, &placement_server)
          ? "; for the clients to see it, broadcast it first with federated_broadcast"
          : "");
}

static bool in_local_function(const Builder *builder) {
  return builder->scope != NULL && builder->scope->local;
}

static const Node *build_plain(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    operands[i] = arguments[i].node;
    if (operands[i] == NULL)
      return builder_fail(builder, "argument", "%s needs `%s` with all its types written out",
                          op->name, op->parameters[i].name);
  }
  return build_intrinsic(builder, op, operands);
}

const Node *build_operator(Builder *builder, const Op *op, const Argument *arguments,
                           size_t count) {
  if (builder_failed(builder)) return NULL;
  size_t limit = op_parameter_count(op);
  if (count > limit)
    return builder_fail(builder, "argument", "%s takes at most %zu argument%s, but got %zu",
                        op->name, limit, limit == 1 ? "" : "s", count);
  Argument prepared[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < count; i++) prepared[i] = arguments[i];
  if (!prepare_arguments(builder, op, prepared)) return NULL;
  for (size_t i = 0; i < count && in_local_function(builder); i++)
    if (prepared[i].node != NULL && type_contains(prepared[i].node->type, TYPE_FEDERATED))
      return fail_placed_in_local(builder, prepared[i].node->type);
  return (op->build != NULL ? op->build : build_plain)(builder, op, prepared);
}

const Node *build_operator_on(Builder *builder, const Op *op, const Node *const *nodes,
                              size_t count) {
  Argument arguments[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < count && i < MAX_PARAMETERS; i++) arguments[i].node = nodes[i];
  return build_operator(builder, op, arguments, count);
}

const Node *build_function(Builder *builder, const Argument *function, const Type *parameter) {
  if (builder_failed(builder)) return NULL;
  return function->node != NULL ? function->node : build_forwarder(builder, function, parameter);
}

static const Node *emit_field(void *index, Builder *builder, const Node *member) {
  return build_select(builder, member, *(size_t *)index);
}

const Node *build_field(Builder *builder, const Node *source, size_t index) {
  if (builder_failed(builder)) return NULL;
  const Type *type = source->type;
  if (type->kind != TYPE_FEDERATED) return build_select(builder, source, index);
  if (in_local_function(builder)) return fail_placed_in_local(builder, type);
  const Op *op = &op_federated_apply;
  if (!type_is_at(type, &placement_server))
    op = type->all_equal ? &op_federated_map_all_equal : &op_federated_map;
  Argument select = {.emit = emit_field, .state = &index};
  const Node *function = build_function(builder, &select, type->member);
  return build_intrinsic(builder, op, (const Node *[]){function, source});
}

/* Zips wherever the type has a placed value and the value has a struct. */
static const Node *place_like(Builder *builder, const Node *value, const Type *type,
                              const char *what) {
  if (builder_failed(builder)) return NULL;
  if (!type_contains(type, TYPE_FEDERATED) && !type_contains(value->type, TYPE_FEDERATED))
    return value;
  if (type->kind == TYPE_STRUCT && value->type->kind == TYPE_STRUCT) {
    if (type->count != value->type->count) return value;
    const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
    const char **names = builder_allocate(builder, type->count, sizeof *names);
    if (fields == NULL || names == NULL) return NULL;
    for (size_t i = 0; i < type->count; i++) {
      names[i] = value->type->fields[i].name;
      fields[i] = place_like(builder, build_select(builder, value, i), type->fields[i].type, what);
    }
    return node_struct(builder, fields, names, type->count);
  }
  if (type->kind == TYPE_FEDERATED) value = build_zipped(builder, value);
  if (value == NULL || value->type->placement == type->placement) return value;
  builder_fail(builder, "placement", "%s must be %s, but is %s", what, type_label(type).text,
               type_label(value->type).text);
  return type->kind == TYPE_FEDERATED || type_is_local(type)
             ? hint_placement(builder, value->type, type->placement)
             : NULL;
}

const Node *build_argument(Builder *builder, const Node *value, const Type *type,
                           const char *what) {
  if (builder_failed(builder)) return NULL;
  if (!type_accepts(type, value->type)) value = place_like(builder, value, type, what);
  return build_conform(builder, value, type, what);
}
