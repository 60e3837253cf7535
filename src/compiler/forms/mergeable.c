/* MergeableCompForm: any program whose aggregations can be done in pieces and merged. */
#include "compiler/folds.h"
#include "compiler/forms/round.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "ops/operator.h"

enum { MEMBERS, ZERO, ACCUMULATE, MERGE, REPORT };

static bool is_aggregation(const Node *node) {
  return node->kind == NODE_INTRINSIC &&
         (node->op->kind == OP_FEDERATED_AGGREGATE || node->op->kind == OP_FEDERATED_COLLECT);
}

static void check(Builder *builder, const Bundle *form) {
  Slot own = slot_parameter(form, UP_TO_MERGE), after = slot_parameter(form, AFTER_MERGE),
       merged = slot_result(form, MERGEABLE_MERGE);
  Slot partial = slot_member(builder, slot_result(form, UP_TO_MERGE), &placement_server);
  slot_expect(builder, merged, type_is_local(merged.type), "a value with no placement");
  if (own.type != NULL) {
    slot_feeds(builder, own, slot_field(builder, after, 0, 2));
    after = slot_field(builder, after, 1, 2);
  }
  Slot takers[] = {slot_field(builder, slot_parameter(form, MERGEABLE_MERGE), 0, 2),
                   slot_field(builder, slot_parameter(form, MERGEABLE_MERGE), 1, 2),
                   slot_member(builder, after, &placement_server)};
  for (size_t i = 0; i < COUNT_OF(takers); i++) {
    slot_feeds(builder, partial, takers[i]);
    slot_feeds(builder, merged, takers[i]);
  }
  const Node *found = node_search(form->parts[AFTER_MERGE], is_aggregation);
  if (found != NULL)
    builder_fail(builder, "contract", "after_merge cannot aggregate, but it calls %s",
                 found->op->name);
}

/* Calls `before` in the open scope, and gives the argument of its one federated_aggregate. */
static const Node *aggregate_of(Builder *builder, Halves halves, const Node *argument) {
  return build_select(builder, build_call(builder, halves.before, argument), 0);
}

static const Node *cut_up_to_merge(Builder *builder, Halves halves) {
  Scope scope, inner;
  const Node *aggregate = aggregate_of(
      builder, halves, scope_open(builder, &scope, NULL, halves.before->type->parameter));
  const Node *operands[MAX_PARAMETERS];
  for (size_t i = 0; i < REPORT; i++) operands[i] = build_select(builder, aggregate, i);
  const Node *state =
      scope_open(builder, &inner, NULL, operands[ZERO] != NULL ? operands[ZERO]->type : NULL);
  operands[REPORT] = scope_close(builder, &inner, state);
  return scope_close(builder, &scope, build_intrinsic(builder, &op_federated_aggregate, operands));
}

static const Node *cut_merge(Builder *builder, Halves halves) {
  const Type *type = halves.before->type->result->fields[0].type->fields[MERGE].type;
  const Variable *outside = halves.before->lambda.parameter;
  Scope scope;
  const Node *pair = scope_open(builder, &scope, NULL, type->parameter);
  const Node *aggregate =
      aggregate_of(builder, halves, outside != NULL ? node_reference(builder, outside) : NULL);
  const Node *merge = scope_close(
      builder, &scope, build_call(builder, build_select(builder, aggregate, MERGE), pair));
  if (node_is_closed(builder, merge)) return merge;
  return builder_fail(
      builder, "form",
      "an aggregation's merge reads the program's argument, which the form's merge is not given");
}

static const Node *cut_after_merge(Builder *builder, Halves halves, const Type *partial) {
  const Type *own = halves.before->type->parameter;
  Scope scope;
  const Node *parameter =
      scope_open(builder, &scope, NULL,
                 own != NULL ? type_pair(builder->types, own, partial, builder->error) : partial);
  const Node *argument = own != NULL ? build_select(builder, parameter, 0) : NULL;
  const Node *report = build_select(builder, aggregate_of(builder, halves, argument), REPORT);
  const Node *totals =
      build_mapped(builder, report, own != NULL ? build_select(builder, parameter, 1) : parameter);
  if (own == NULL) argument = node_struct(builder, NULL, NULL, 0);
  return scope_close(builder, &scope,
                     build_call(builder, halves.after,
                                build_tuple(builder, argument, build_tuple(builder, totals))));
}

static void split(Builder *builder, const Node *lambda, Bundle *form) {
  const Stages *stages = compile_plain_stages(builder, lambda);
  for (size_t i = 0; stages != NULL && i < stages->stages.count; i++)
    round_allow_only(builder, form, &stages->stages.items[i].aggregations, exchange_is_plain);
  Halves halves = pass_align_and_split(builder, lambda, (const Op *[]){&op_federated_aggregate}, 1);
  if (builder_failed(builder) ||
      (form->parts[UP_TO_MERGE] = cut_up_to_merge(builder, halves)) == NULL)
    return;
  form->parts[MERGEABLE_MERGE] = cut_merge(builder, halves);
  form->parts[AFTER_MERGE] =
      cut_after_merge(builder, halves, form->parts[UP_TO_MERGE]->type->result);
}

/* One subround, which needs no merge. */
static const Node *join(Builder *builder, const Bundle *form) {
  Scope scope;
  const Node *argument =
      scope_open(builder, &scope, "arguments", form->parts[UP_TO_MERGE]->type->parameter);
  const Node *partial = build_call(builder, form->parts[UP_TO_MERGE], argument);
  return scope_close(
      builder, &scope,
      build_call(builder, form->parts[AFTER_MERGE],
                 argument != NULL ? build_tuple(builder, argument, partial) : partial));
}

const BundleKind mergeable_form = {
    "mergeable", {"up_to_merge", "merge", "after_merge"}, 3, check, split, join};
