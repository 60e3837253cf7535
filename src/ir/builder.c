#include "ir/builder.h"

#include "ir/op.h"
#include "ir/walk.h"
#include "types/notation.h"

const Node *scope_open(Builder *builder, Scope *scope, const char *name, const Type *parameter) {
  *scope = (Scope){.outer = builder->scope, .local = builder->scope && builder->scope->local};
  builder->scope = scope;
  if (parameter == NULL) return NULL;
  scope->parameter = variable_create(builder, name, parameter);
  return node_reference(builder, scope->parameter);
}

static bool mark_used(void *used, const Variable *variable, Error *error) {
  return map_put(used, variable, used, error);
}

/* Moves the locals that print, and those that they or the result need, to the end of the list.
 * Gives the first of them. */
static size_t keep_used(Builder *builder, Scope *scope, const Node *result) {
  Map used = {0};
  size_t first = scope->locals.count;
  bool ok = node_visit_references(result, mark_used, &used, builder->error);
  for (size_t i = scope->locals.count; ok && i-- > 0;) {
    Local local = scope->locals.items[i];
    if (map_get(&used, local.variable) == NULL && !local.value->prints) continue;
    scope->locals.items[--first] = local;
    ok = node_visit_references(local.value, mark_used, &used, builder->error);
  }
  map_destroy(&used);
  return first;
}

static void refuse_placed(Builder *builder, const Type *type) {
  if (!builder->scope->local || !type_contains(type, TYPE_FEDERATED)) return;
  builder_fail(builder, "placement", "a local function cannot use a placed value, but found %s",
               type_label(type).text);
  builder_hint(builder, "pass it in through federated_map; if it is at the server and the function "
                        "runs at the clients, broadcast it first with federated_broadcast");
}

const Node *scope_close(Builder *builder, Scope *scope, const Node *result) {
  if (!builder_failed(builder)) refuse_placed(builder, result->type);
  if (!builder_failed(builder) && scope->locals.count > 0) {
    size_t first = keep_used(builder, scope, result), count = scope->locals.count - first;
    if (count > 0) result = node_block(builder, scope->locals.items + first, count, result);
  }
  builder->scope = scope->outer;
  memory_free(scope->locals.items);
  return node_lambda(builder, scope->parameter, result);
}

const Node *build_local(Builder *builder, const Node *value) {
  if (builder_failed(builder)) return NULL;
  if (builder->scope == NULL) {
    builder_fail(builder, "scope", "this is computed at run time, so it must be inside a function");
    return builder_hint(builder, "move it into the function that uses it");
  }
  refuse_placed(builder, value->type);
  Local local = {variable_create(builder, NULL, value->type), value};
  if (local.variable == NULL || !list_push(&builder->scope->locals, local, builder->error))
    return NULL;
  return node_reference(builder, local.variable);
}

const Node *find_recent_call(const Builder *builder, const Node *atom, const Op *op) {
  enum { RECENT_LOCALS = 64 }; /* so that building stays linear */
  const Scope *scope = builder->scope;
  if (scope == NULL || atom->kind != NODE_REFERENCE) return NULL;
  for (size_t back = 1; back <= scope->locals.count && back <= RECENT_LOCALS; back++) {
    const Local *local = &scope->locals.items[scope->locals.count - back];
    if (local->variable == atom->reference)
      return node_called_op(local->value) == op ? local->value : NULL;
  }
  return NULL;
}

const Node *build_lambda(Builder *builder, const Node *atom) {
  if (atom == NULL || atom->type->kind != TYPE_FUNCTION || atom->kind == NODE_LAMBDA) return atom;
  Scope scope;
  const Node *parameter = scope_open(builder, &scope, NULL, atom->type->parameter);
  return scope_close(builder, &scope, build_call(builder, atom, parameter));
}

static const Node *spell_out(Builder *builder, const Op *op, const Node *argument) {
  size_t count = op_parameter_count(op);
  if (count == 1) return build_lambda(builder, argument);
  const Node *operands[MAX_PARAMETERS];
  bool changed = argument->kind != NODE_STRUCT;
  for (size_t i = 0; i < count; i++) {
    operands[i] = build_lambda(builder, build_select(builder, argument, i));
    changed = changed || operands[i] != argument->fields[i];
  }
  return changed ? build_struct_like(builder, argument->type, operands) : argument;
}

const Node *call_argument(Builder *builder, const Node *function, const Node *argument) {
  if (!check_call(builder, function, argument) || argument == NULL) return NULL;
  /* `identity` exists to take an argument of a narrower type. */
  bool intrinsic = function->kind == NODE_INTRINSIC;
  if (intrinsic && function->op->kind == OP_IDENTITY) return argument;
  argument = build_conform(builder, argument, function->type->parameter, "the argument");
  return intrinsic && argument != NULL ? spell_out(builder, function->op, argument) : argument;
}

const Node *build_call(Builder *builder, const Node *function, const Node *argument) {
  argument = call_argument(builder, function, argument);
  if (builder_failed(builder)) return NULL;
  if (function->kind != NODE_LAMBDA)
    return build_local(builder, node_call(builder, function, argument));
  Replay replay = {.builder = builder};
  const Node *result = replay_inline(&replay, function, argument);
  map_destroy(&replay.bindings);
  return result;
}

static const Node *call_intrinsic(Builder *builder, const Op *op, const Node *argument,
                                  const Type *result) {
  if (result == NULL) return NULL;
  const Type *type = type_function(builder->types, argument->type, result, builder->error);
  return build_call(builder, node_intrinsic(builder, op, type), argument);
}

const Node *build_intrinsic(Builder *builder, const Op *op, const Node *const *operands) {
  size_t count = op_parameter_count(op);
  const Node *argument = count == 1 ? operands[0] : node_struct(builder, operands, NULL, count);
  return call_intrinsic(builder, op, argument, op_result_type(builder, op, argument));
}

const Node *build_intrinsic_at(Builder *builder, const Op *op, const Node *operand,
                               const Placement *placement) {
  if (builder_failed(builder)) return NULL;
  return call_intrinsic(builder, op, operand, op->type_at(builder, op, operand->type, placement));
}

const Node *build_select(Builder *builder, const Node *source, size_t index) {
  if (builder_failed(builder)) return NULL;
  if (source->kind == NODE_STRUCT && index < source->type->count) return source->fields[index];
  return node_selection(builder, source, index);
}

const Node *build_struct_like(Builder *builder, const Type *like, const Node *const *fields) {
  const char **names =
      builder_failed(builder) ? NULL : memory_allocate(like->count, sizeof *names, builder->error);
  if (names == NULL) return NULL;
  for (size_t i = 0; i < like->count; i++) names[i] = like->fields[i].name;
  const Node *node = node_struct(builder, fields, names, like->count);
  memory_free((void *)names);
  return node;
}

static void write_leaves(Builder *builder, const Node *value, const Node **leaves) {
  if (value == NULL) return;
  const Type *type = value->type;
  if (type->kind != TYPE_STRUCT) *leaves = value;
  for (size_t i = 0; i < type->count; i++)
    write_leaves(builder, build_select(builder, value, i), leaves + type->fields[i].first_leaf);
}

const Node **build_leaves(Builder *builder, const Node *value) {
  if (builder_failed(builder)) return NULL;
  const Node **leaves = builder_allocate(builder, value->type->leaf_count, sizeof *leaves);
  if (leaves != NULL) write_leaves(builder, value, leaves);
  return builder_failed(builder) ? NULL : leaves;
}

const Node *build_from_leaves(Builder *builder, const Type *type, const Node *const *leaves) {
  if (builder_failed(builder)) return NULL;
  if (type->kind != TYPE_STRUCT) return *leaves;
  const Node **fields = builder_allocate(builder, type->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] =
        build_from_leaves(builder, type->fields[i].type, leaves + type->fields[i].first_leaf);
  return build_struct_like(builder, type, fields);
}
