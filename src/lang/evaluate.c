/* Evaluates expressions. What they do to run-time values goes to the builder. */
#include <stdio.h>

#include "lang/workspace.h"
#include "ops/tensor.h"

void point_at(Workspace *workspace, Span span) {
  /* What a host's layer calls in the library is still that layer. */
  if (!in_prelude(workspace, span) && !span_is_layer(workspace->builder->span))
    builder_at(workspace->builder, span);
}

static bool bind_pattern(Workspace *workspace, const Pattern *pattern, const Term *value,
                         Frame *frame) {
  if (workspace_failed(workspace)) return false;
  if (pattern->name != NULL) {
    frame->slots[pattern->slot] = value;
    return true;
  }
  point_at(workspace, pattern->span);
  const Term *items = term_items(workspace, value, "a pattern");
  if (items == NULL) return false;
  if (items->count != pattern->part_count) {
    builder_fail(workspace->builder, "pattern", "this pattern has %zu parts, but %s has %zu",
                 pattern->part_count, describe(workspace, value), items->count);
    builder_hint(workspace->builder, "name each part, with '_' for one that is not needed");
    return false;
  }
  size_t index = 0;
  for (const Pattern *part = pattern->parts; part != NULL; part = part->next)
    if (!bind_pattern(workspace, part, items->items[index++], frame)) return false;
  return true;
}

const Term *conform_binding(Workspace *workspace, const Binding *binding, const Term *value) {
  if (binding->type == NULL) return value;
  char what[80] = "the value";
  if (binding->pattern->name != NULL)
    snprintf(what, sizeof what, "'%.64s'", binding->pattern->name);
  return term_node(workspace, term_conform(workspace, value, binding->type, what));
}

bool bind_value(Workspace *workspace, const Binding *binding, const Term *value, Frame *frame) {
  return bind_pattern(workspace, binding->pattern, conform_binding(workspace, binding, value),
                      frame);
}

static const Term *evaluate_name(Workspace *workspace, const Expression *use, const Frame *frame) {
  if (use->name.builtin != NULL) return use->name.builtin;
  if (use->name.declaration != NULL) return declaration_value(workspace, use->name.declaration);
  for (size_t hops = use->name.hops; hops > 0; hops--) frame = frame->outer;
  return frame->slots[use->name.slot];
}

/* What a check or `print` gives, or a loop of those. */
static bool is_nothing(const Term *term) {
  if (term->printed) return true;
  if (!term_has_items(term)) return false;
  for (size_t i = 0; i < term->count; i++)
    if (!is_nothing(term->items[i])) return false;
  return true;
}

static const Term *evaluate_block(Workspace *workspace, const Binding *statements, Frame *frame) {
  if (statements == NULL) return term_nothing(workspace);
  for (const Binding *statement = statements;; statement = statement->next) {
    const Term *value = evaluate(workspace, statement->value, frame);
    if (value == NULL || statement->next == NULL) return value;
    if (statement->pattern != NULL) {
      if (!bind_value(workspace, statement, value, frame)) return NULL;
    } else if (!is_nothing(value)) {
      builder_fail(workspace->builder, "unused", "this gives %s, which nothing uses",
                   describe(workspace, value));
      return builder_hint(workspace->builder,
                          "only a block's last line is its value: name this one with 'let'; to go "
                          "on with an expression, end the line with the operator");
    }
  }
}

static const Term *evaluate_optional(Workspace *workspace, const Expression *bound, Frame *frame) {
  return bound != NULL ? evaluate(workspace, bound, frame) : NULL;
}

static const Term *evaluate_binary(Workspace *workspace, const Term *left, const Link *link,
                                   Frame *frame) {
  bool logical = link->symbol == TOKEN_AND || link->symbol == TOKEN_OR;
  if (logical && left->kind == TERM_BOOL && left->truth == (link->symbol == TOKEN_OR)) return left;
  const Term *right = evaluate(workspace, link->operand, frame);
  point_at(workspace, link->span);
  return apply_binary(workspace, link->symbol, left, right);
}

static const Term *evaluate_link(Workspace *workspace, const Term *left, const Link *link,
                                 Frame *frame) {
  if (link->kind == LINK_BINARY) return evaluate_binary(workspace, left, link, frame);
  const Term *operand = link->kind == LINK_CALL
                            ? evaluate_items(workspace, TERM_STRUCT, link->arguments, frame)
                            : evaluate_optional(workspace, link->operand, frame);
  const Term *stop = evaluate_optional(workspace, link->stop, frame);
  if (workspace_failed(workspace)) return NULL;
  point_at(workspace, link->span);
  if (link->kind == LINK_FIELD) return term_member(workspace, left, link->field);
  if (link->kind == LINK_SLICE) return term_slice(workspace, left, operand, stop);
  if (link->kind == LINK_INDEX) return term_index(workspace, left, operand);
  return operand != NULL ? call(workspace, left, arguments_of(operand)) : NULL;
}

static const Term *evaluate_chain(Workspace *workspace, const Expression *chain, Frame *frame) {
  const Term *value = evaluate(workspace, chain->chain.first, frame);
  for (const Link *link = chain->chain.links; link != NULL && value != NULL; link = link->next)
    value =
        builder_spend(workspace->builder, 1) ? evaluate_link(workspace, value, link, frame) : NULL;
  return value;
}

static const Term *evaluate_prefix(Workspace *workspace, const Expression *prefix, Frame *frame) {
  const Term *operand = evaluate(workspace, prefix->prefix.operand, frame);
  point_at(workspace, prefix->span);
  return op_on(workspace, prefix->prefix.symbol == TOKEN_NOT ? &op_logical_not : &op_negate,
               operand);
}

static const Term *evaluate_kind(Workspace *workspace, const Expression *expression, Frame *frame) {
  switch (expression->kind) {
  case EXPRESSION_CONSTANT: return expression->constant;
  case EXPRESSION_NAME: return evaluate_name(workspace, expression, frame);
  case EXPRESSION_STRUCT: return evaluate_items(workspace, TERM_STRUCT, expression->items, frame);
  case EXPRESSION_LIST: return evaluate_items(workspace, TERM_LIST, expression->items, frame);
  case EXPRESSION_FUNCTION: return closure_create(workspace, expression->function, frame);
  case EXPRESSION_BLOCK: return evaluate_block(workspace, expression->statements, frame);
  case EXPRESSION_IF: return evaluate_if(workspace, expression, frame);
  case EXPRESSION_FOR: return evaluate_for(workspace, expression, frame);
  case EXPRESSION_WHILE: return evaluate_while(workspace, expression, frame);
  case EXPRESSION_PREFIX: return evaluate_prefix(workspace, expression, frame);
  case EXPRESSION_CHAIN: break;
  }
  return evaluate_chain(workspace, expression, frame);
}

static void refuse_capture(Workspace *workspace, const Term *placed) {
  Builder *builder = workspace->builder;
  builder_fail(builder, "placement",
               "this code runs in one place, so it cannot use %s from outside",
               describe(workspace, placed));
  builder_hint(builder,
               "pass it in with the other values, as in federated_map(fn(a, b) { ... }, (a, b))%s",
               type_is_at(placed->node->type, &placement_server)
                   ? "; for the clients to see it, broadcast it first with federated_broadcast"
                   : "");
}

bool descend(Workspace *workspace) {
  if (workspace->evaluation_depth == MAX_EVALUATION_DEPTH)
    fail_limit(workspace->builder, "the nesting of expressions over all calls",
               MAX_EVALUATION_DEPTH, recursion_hint);
  if (!builder_spend(workspace->builder, 1)) return false;
  workspace->evaluation_depth++;
  return true;
}

/* Leaves the builder pointing at the expression, or for a block at its last line. */
const Term *evaluate(Workspace *workspace, const Expression *expression, Frame *frame) {
  Builder *builder = workspace->builder;
  point_at(workspace, expression->span);
  if (!descend(workspace)) return NULL;
  const Term *value = evaluate_kind(workspace, expression, frame);
  workspace->evaluation_depth--;
  if (expression->kind != EXPRESSION_BLOCK) point_at(workspace, expression->span);
  if (builder_failed(builder)) return NULL;
  if (term_is_node(value, TYPE_FEDERATED) && builder->scope != NULL && builder->scope->local)
    refuse_capture(workspace, value);
  return builder_failed(builder) ? NULL : value;
}
