/* Align and split. */
#include <stdio.h>

#include "bundles/bundle.h"
#include "compiler/folds.h"
#include "compiler/passes.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/operator.h"

enum { MAX_SPLIT_OPS = 5, NAME_BYTES = 64 };

typedef struct {
  Builder *builder;
  const Node *lambda;
  const Op *const *ops;
  size_t op_count;
  ExchangeList calls[MAX_SPLIT_OPS];
  Map causes; /* from a variable to the listed call that it is, or depends on */
  const Node *cause;
  Map drawn;
} Splitter;

static size_t place_of(const Splitter *splitter, const Node *node) {
  const Op *op = node_called_op(node);
  if (op != NULL && op->kind == OP_FEDERATED_AGGREGATE && !op->secure) op = &op_federated_aggregate;
  size_t place = 0;
  while (place < splitter->op_count && splitter->ops[place] != op) place++;
  return place;
}

static bool note_cause(void *state, const Variable *variable, Error *error) {
  (void)error;
  Splitter *splitter = state;
  if (splitter->cause == NULL) splitter->cause = map_get(&splitter->causes, variable);
  return true;
}

static void find_calls(Splitter *splitter) {
  Builder *builder = splitter->builder;
  Body body = lambda_body(splitter->lambda);
  for (const Local *local = body.locals;
       local < body.locals + body.count && !builder_failed(builder); local++) {
    splitter->cause = NULL;
    node_visit_references(local->value, note_cause, splitter, NULL);
    size_t place = place_of(splitter, local->value);
    if (place < splitter->op_count && splitter->cause != NULL) {
      refuse_dependency(builder, local->value, splitter->cause);
    } else if (place < splitter->op_count) {
      splitter->cause = local->value;
      (void)list_push(&splitter->calls[place], exchange_as_written(local), builder->error);
    }
    if (splitter->cause != NULL && !builder_failed(builder))
      map_put(&splitter->causes, local->variable, (void *)splitter->cause, builder->error);
  }
}

static const Node *operands_at(Builder *builder, const ExchangeList *calls, size_t operand) {
  const Node **fields = builder_allocate(builder, calls->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < calls->count; i++)
    fields[i] = calls->items[i].operands[operand];
  return node_struct(builder, fields, NULL, calls->count);
}

/* The one call's argument, in terms of the original variables and before any zip. */
static const Node *merged_argument(Builder *builder, const Op *op, const ExchangeList *calls) {
  if (op == &op_federated_broadcast) return operands_at(builder, calls, 0);
  if (op->secure)
    return build_tuple(builder, operands_at(builder, calls, 0), operands_at(builder, calls, 1));
  const Node *members = folds_members(builder, calls, exchange_is_plain),
             *zero = folds_zero(builder, calls, exchange_is_plain);
  if (builder_failed(builder)) return NULL;
  const Type *state = zero->type->result;
  return build_tuple(
      builder, members, node_call(builder, zero, NULL),
      folds_step(builder, calls, exchange_is_plain, state, type_stripped(builder, members->type)),
      folds_step(builder, calls, exchange_is_plain, state, NULL),
      folds_report(builder, calls, exchange_is_plain, state));
}

static const Node *with_zip(Builder *builder, const Op *op, const Node *argument) {
  if (argument == NULL) return NULL;
  if (op == &op_federated_broadcast) return build_placed(builder, argument, &placement_server);
  const Node *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < argument->type->count; i++)
    operands[i] = build_select(builder, argument, i);
  operands[0] = build_placed(builder, operands[0], &placement_clients);
  return node_struct(builder, operands, NULL, argument->type->count);
}

static const Node *build_before(Splitter *splitter, Field *results,
                                char (*result_names)[NAME_BYTES]) {
  Builder *builder = splitter->builder;
  const Node *fields[MAX_SPLIT_OPS];
  char texts[MAX_SPLIT_OPS][NAME_BYTES];
  const char *names[MAX_SPLIT_OPS];
  Cut cut = {builder, locals_of(splitter->lambda), .drawn = &splitter->drawn};
  const Node *parameter = cut_open(&cut, splitter->lambda->type->parameter);
  if (parameter != NULL) replay_bind(&cut.replay, splitter->lambda->lambda.parameter, parameter);
  for (size_t i = 0; i < splitter->op_count; i++) {
    const Op *op = splitter->ops[i];
    fields[i] =
        with_zip(builder, op, cut_take(&cut, merged_argument(builder, op, &splitter->calls[i])));
    snprintf(texts[i], NAME_BYTES, "%s_param", op->name);
    snprintf(result_names[i], NAME_BYTES, "%s_result", op->name);
    names[i] = texts[i];
    results[i] = (Field){result_names[i], op_result_type(builder, op, fields[i]), 0};
  }
  return cut_close(&cut, node_struct(builder, fields, names, splitter->op_count));
}

static const Node *build_after(Splitter *splitter, const Field *results) {
  Builder *builder = splitter->builder;
  if (builder_failed(builder)) return NULL;
  const Type *own = splitter->lambda->type->parameter;
  Field fields[] = {
      {"original_arg", own != NULL ? own : type_struct(builder->types, NULL, 0, builder->error), 0},
      {"intrinsic_results",
       type_struct(builder->types, results, splitter->op_count, builder->error), 0}};
  Cut cut = {builder, locals_of(splitter->lambda), .drawn = &splitter->drawn};
  const Node *parameter = cut_open(&cut, type_struct(builder->types, fields, 2, builder->error));
  if (own != NULL)
    replay_bind(&cut.replay, splitter->lambda->lambda.parameter,
                build_select(builder, parameter, 0));
  for (size_t place = 0; place < splitter->op_count; place++) {
    const Node *merged = build_select(builder, build_select(builder, parameter, 1), place);
    for (size_t i = 0; i < splitter->calls[place].count; i++)
      replay_bind(&cut.replay, splitter->calls[place].items[i].result,
                  build_field(builder, merged, i));
  }
  return cut_close(&cut, cut_take(&cut, lambda_body(splitter->lambda).result));
}

Halves pass_align_and_split(Builder *builder, const Node *lambda, const Op *const *ops,
                            size_t count) {
  if (count > MAX_SPLIT_OPS)
    builder_fail(builder, "form", "a program is split on at most %d operations", MAX_SPLIT_OPS);
  if (builder_failed(builder)) return (Halves){0};
  Splitter splitter = {.builder = builder, .lambda = lambda, .ops = ops, .op_count = count};
  Field results[MAX_SPLIT_OPS];
  char result_names[MAX_SPLIT_OPS][NAME_BYTES];
  find_calls(&splitter);
  Halves halves = {.before = build_before(&splitter, results, result_names)};
  halves.after = build_after(&splitter, results);
  for (size_t i = 0; i < count; i++) memory_free(splitter.calls[i].items);
  map_destroy(&splitter.causes);
  map_destroy(&splitter.drawn);
  return halves;
}
