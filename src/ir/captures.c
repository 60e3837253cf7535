#include "ir/captures.h"

#include "ir/walk.h"

/* `used` maps each free variable to one flag for each of its leaves. */
static void mark(const Map *used, const Node *node) {
  if (node == NULL) return;
  switch (node->kind) {
  case NODE_REFERENCE:
  case NODE_SELECTION: {
    size_t first = 0;
    const Node *root = selection_root(node, &first);
    bool *flags = root->kind == NODE_REFERENCE ? map_get(used, root->reference) : NULL;
    for (size_t i = 0; flags != NULL && i < node->type->leaf_count; i++) flags[first + i] = true;
    break;
  }
  case NODE_LAMBDA: mark(used, node->lambda.body); break;
  case NODE_CALL: mark(used, node->call.argument); break;
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++) mark(used, node->block.locals[i].value);
    mark(used, node->block.result);
    break;
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++) mark(used, node->fields[i]);
    break;
  case NODE_INTRINSIC:
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: break;
  }
}

bool captures_find(const Node *node, CaptureList *captures, Error *error) {
  VariableList free = {0};
  Arena arena = {0};
  Map used = {0};
  bool ok = node_free_variables(node, &free, error);
  for (size_t i = 0; ok && i < free.count; i++) {
    bool *flags = arena_allocate(&arena, free.items[i]->type->leaf_count + 1, 1, error);
    ok = flags != NULL && map_put(&used, free.items[i], flags, error);
  }
  if (ok && free.count > 0) mark(&used, node);
  for (size_t i = 0; ok && i < free.count; i++) {
    const bool *flags = map_get(&used, free.items[i]);
    for (size_t leaf = 0; ok && leaf < free.items[i]->type->leaf_count; leaf++)
      if (flags[leaf]) {
        Capture capture = {free.items[i], leaf, type_leaf(free.items[i]->type, leaf)};
        ok = list_push(captures, capture, error);
      }
  }
  map_destroy(&used);
  arena_destroy(&arena);
  memory_free((void *)free.items);
  return ok;
}

bool captures_find_whole(const Node *node, CaptureList *captures, Error *error) {
  VariableList free = {0};
  bool ok = node_free_variables(node, &free, error);
  for (size_t i = 0; ok && i < free.count; i++)
    ok = list_push(captures, ((Capture){free.items[i], 0, free.items[i]->type}), error);
  memory_free((void *)free.items);
  return ok;
}

const Type *captures_type(Builder *builder, const CaptureList *captures) {
  Field *fields = builder_allocate(builder, captures->count + 1, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < captures->count; i++) fields[i].type = captures->items[i].type;
  return type_struct(builder->types, fields, captures->count, builder->error);
}

const Node *captures_atom(Builder *builder, const CaptureList *captures) {
  const Node **fields = builder_allocate(builder, captures->count + 1, sizeof *fields);
  const Node **leaves = NULL;
  for (size_t i = 0; i < captures->count && !builder_failed(builder); i++) {
    const Capture *capture = &captures->items[i];
    fields[i] = node_reference(builder, capture->variable);
    if (capture->type == capture->variable->type) continue;
    if (leaves == NULL || capture[-1].variable != capture->variable)
      leaves = build_leaves(builder, fields[i]);
    if (leaves != NULL) fields[i] = leaves[capture->leaf];
  }
  return node_struct(builder, fields, NULL, captures->count);
}

void captures_bind(Replay *replay, const CaptureList *captures, const Node *values) {
  Builder *builder = replay->builder;
  for (size_t i = 0; i < captures->count && !builder_failed(builder);) {
    const Variable *variable = captures->items[i].variable;
    if (captures->items[i].type == variable->type) {
      replay_bind(replay, variable, build_select(builder, values, i++));
      continue;
    }
    /* Leaves that are not captured stay as they are, and nothing reads them. */
    const Node **leaves =
        build_leaves(builder, replay_node(replay, node_reference(builder, variable)));
    for (; leaves != NULL && i < captures->count && captures->items[i].variable == variable; i++)
      leaves[captures->items[i].leaf] = build_select(builder, values, i);
    replay_bind(replay, variable, build_from_leaves(builder, variable->type, leaves));
  }
}

const Node *build_closed(Builder *builder, const Node *lambda, const CaptureList *groups,
                         size_t group_count) {
  Field *fields = builder_allocate(builder, 1 + group_count, sizeof *fields);
  if (fields == NULL) return NULL;
  const Type *own = lambda->type->parameter;
  fields[0].type = own != NULL ? own : type_struct(builder->types, NULL, 0, builder->error);
  for (size_t i = 0; i < group_count; i++) fields[1 + i].type = captures_type(builder, &groups[i]);
  if (builder_failed(builder)) return NULL;
  Scope scope;
  Replay replay = {.builder = builder};
  const Node *parameter = scope_open(
      builder, &scope, NULL, type_struct(builder->types, fields, 1 + group_count, builder->error));
  for (size_t i = 0; i < group_count; i++)
    captures_bind(&replay, &groups[i], build_select(builder, parameter, 1 + i));
  const Node *result = replay_inline(&replay, lambda, build_select(builder, parameter, 0));
  map_destroy(&replay.bindings);
  return scope_close(builder, &scope, result);
}
