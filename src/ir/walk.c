#include "ir/walk.h"

#include "base/map.h"
#include "ir/op.h"

typedef struct {
  VariableVisitor *use, *bind; /* each visitor is optional */
  void *state;
  Error *error;
  FrozenVisitor *frozen;
} Walk;

static bool announce(const Walk *walk, const Variable *variable) {
  return walk->bind == NULL || variable == NULL || walk->bind(walk->state, variable, walk->error);
}

static bool visit(const Walk *walk, const Node *node) {
  if (node == NULL) return true;
  switch (node->kind) {
  case NODE_REFERENCE:
    return walk->use == NULL || walk->use(walk->state, node->reference, walk->error);
  case NODE_LAMBDA: return announce(walk, node->lambda.parameter) && visit(walk, node->lambda.body);
  case NODE_CALL: return visit(walk, node->call.function) && visit(walk, node->call.argument);
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++) {
      const Local *local = &node->block.locals[i];
      if (!visit(walk, local->value) || !announce(walk, local->variable)) return false;
    }
    return visit(walk, node->block.result);
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++)
      if (!visit(walk, node->fields[i])) return false;
    return true;
  case NODE_SELECTION: return visit(walk, node->selection.source);
  case NODE_PARAMETER:
    return walk->frozen == NULL || walk->frozen(walk->state, node->frozen, walk->error);
  case NODE_INTRINSIC:
  case NODE_LITERAL:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: break;
  }
  return true;
}

bool node_visit_references(const Node *node, VariableVisitor *visitor, void *state, Error *error) {
  return visit(&(Walk){visitor, NULL, state, error, NULL}, node);
}

bool node_visit_parameters(const Node *node, FrozenVisitor *visitor, void *state, Error *error) {
  return visit(&(Walk){NULL, NULL, state, error, visitor}, node);
}

typedef struct {
  Map seen;
  VariableList *free;
} Search;

static bool note_bound(void *state, const Variable *variable, Error *error) {
  Search *search = state;
  return map_put(&search->seen, variable, search, error);
}

static bool note_use(void *state, const Variable *variable, Error *error) {
  Search *search = state;
  if (map_get(&search->seen, variable) != NULL) return true;
  return note_bound(search, variable, error) && list_push(search->free, variable, error);
}

bool node_free_variables(const Node *node, VariableList *variables, Error *error) {
  Search search = {.free = variables};
  bool ok = visit(&(Walk){note_use, note_bound, &search, error, NULL}, node);
  map_destroy(&search.seen);
  return ok;
}

const Node *node_search(const Node *node, bool (*test)(const Node *node)) {
  if (node == NULL || test(node)) return node;
  const Node *found = NULL;
  switch (node->kind) {
  case NODE_LAMBDA: return node_search(node->lambda.body, test);
  case NODE_SELECTION: return node_search(node->selection.source, test);
  case NODE_CALL:
    found = node_search(node->call.function, test);
    return found != NULL ? found : node_search(node->call.argument, test);
  case NODE_BLOCK:
    for (size_t i = 0; found == NULL && i < node->block.count; i++)
      found = node_search(node->block.locals[i].value, test);
    return found != NULL ? found : node_search(node->block.result, test);
  case NODE_STRUCT:
    for (size_t i = 0; found == NULL && i < node->type->count; i++)
      found = node_search(node->fields[i], test);
    break;
  case NODE_REFERENCE:
  case NODE_INTRINSIC:
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: break;
  }
  return found;
}

bool node_is_impure(const Node *node) {
  return node->kind == NODE_EXTERNAL ? !node->external->pure
                                     : node->kind == NODE_INTRINSIC && node->op->impure;
}
