#include "compiler/folds.h"

bool exchange_is_plain(const Exchange *exchange) {
  return exchange_folds(exchange) && !node_called_op(exchange->call)->secure;
}

bool exchange_fold(Builder *builder, const Exchange *exchange, Fold *fold) {
  if (builder_failed(builder)) return false;
  const Node *function = exchange->call->call.function, *operands[MAX_PARAMETERS];
  for (size_t i = 0; i < MAX_PARAMETERS; i++)
    operands[i] = exchange_is_placed(exchange, i) ? NULL : exchange->operands[i];
  builder->span = exchange->call->span;
  return function->op->fold(builder, function->op, function->type, operands, fold);
}

const Node *exchange_member(Builder *builder, const Exchange *exchange) {
  return exchange_is_placed(exchange, 1)
             ? build_tuple(builder, exchange->operands[0], exchange->operands[1])
             : exchange->operands[0];
}

typedef enum { MEMBERS, ZERO, ACCUMULATE, MERGE, REPORT } Part;

static const Node *part_of(Builder *builder, const Exchange *exchange, Part part,
                           const Node *parameter, size_t slot) {
  if (part == MEMBERS) return exchange_member(builder, exchange);
  Fold fold;
  if (!exchange_fold(builder, exchange, &fold)) return NULL;
  if (part == ZERO) return fold.zero;
  if (part == REPORT)
    return build_conform(builder,
                         build_call(builder, fold.report, build_select(builder, parameter, slot)),
                         exchange->call->type->member, "the report");
  const Node *left = build_select(builder, build_select(builder, parameter, 0), slot);
  const Node *right = build_select(builder, build_select(builder, parameter, 1), slot);
  const Node *next = build_call(builder, part == MERGE ? fold.merge : fold.accumulate,
                                build_tuple(builder, left, right));
  return next != NULL ? build_conform(builder, next, left->type, "the accumulator") : NULL;
}

static const Node *side_by_side(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                                Part part, const Node *parameter) {
  const Node **fields = builder_allocate(builder, exchanges->count + 1, sizeof *fields);
  size_t count = 0;
  for (size_t i = 0; i < exchanges->count && !builder_failed(builder); i++) {
    if (!filter(&exchanges->items[i])) continue;
    fields[count] = part_of(builder, &exchanges->items[i], part, parameter, count);
    count++;
  }
  return node_struct(builder, fields, NULL, count);
}

/* A fold's functions may read locals of the scope that made them, so each lambda makes its own. */
static const Node *as_function(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                               Part part, const Type *type) {
  Scope scope;
  const Node *parameter = scope_open(builder, &scope, NULL, type);
  return scope_close(builder, &scope, side_by_side(builder, exchanges, filter, part, parameter));
}

const Node *folds_zero(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter) {
  return as_function(builder, exchanges, filter, ZERO, NULL);
}

const Node *folds_step(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                       const Type *state, const Type *members) {
  return as_function(
      builder, exchanges, filter, members != NULL ? ACCUMULATE : MERGE,
      type_pair(builder->types, state, members != NULL ? members : state, builder->error));
}

const Node *folds_report(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                         const Type *state) {
  return as_function(builder, exchanges, filter, REPORT, state);
}

const Node *folds_members(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter) {
  return side_by_side(builder, exchanges, filter, MEMBERS, NULL);
}
