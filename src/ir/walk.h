/* Questions about IR. */
#ifndef HANSA_IR_WALK_H
#define HANSA_IR_WALK_H

#include "base/list.h"
#include "ir/node.h"

typedef LIST(const Variable *) VariableList;

typedef bool VariableVisitor(void *state, const Variable *variable, Error *error);
/* Visits every reference in the node, bound or not, until the visitor fails. */
bool node_visit_references(const Node *node, VariableVisitor *visitor, void *state, Error *error);

typedef bool FrozenVisitor(void *state, const FrozenTensor *frozen, Error *error);
/* Visits each use of a parameter leaf in the node, which may be NULL, until the visitor fails. */
bool node_visit_parameters(const Node *node, FrozenVisitor *visitor, void *state, Error *error);

/* Appends the variables that the node uses and does not bind, once each, in order of first use. */
bool node_free_variables(const Node *node, VariableList *variables, Error *error);

/* The first node inside it, itself included, that passes the test. NULL if there is none. */
const Node *node_search(const Node *node, bool (*test)(const Node *node));
/* A test for that: an external or an operation that may give another result when it runs again. */
bool node_is_impure(const Node *node);
static inline bool node_has_custom_placement(const Node *node) { return node->type->custom; }
static inline bool node_is_external(const Node *node) { return node->kind == NODE_EXTERNAL; }

/* What a run of selections starts from. Adds to *first_leaf where the selected part begins in it.
 */
static inline const Node *selection_root(const Node *node, size_t *first_leaf) {
  for (; node->kind == NODE_SELECTION; node = node->selection.source)
    *first_leaf += node->selection.source->type->fields[node->selection.index].first_leaf;
  return node;
}

/* A call-dominant body as a block, with no locals if it is an atom. */
typedef struct {
  const Local *locals;
  size_t count;
  const Node *result;
} Body;

static inline Body lambda_body(const Node *lambda) {
  const Node *body = lambda->lambda.body;
  if (body->kind != NODE_BLOCK) return (Body){NULL, 0, body};
  return (Body){body->block.locals, body->block.count, body->block.result};
}

/* The call of that operation which the body binds to the variable, or NULL. */
static inline const Node *body_call(Body body, const Variable *variable, const Op *op) {
  for (size_t i = body.count; i-- > 0;)
    if (body.locals[i].variable == variable)
      return node_called_op(body.locals[i].value) == op ? body.locals[i].value : NULL;
  return NULL;
}

#endif
