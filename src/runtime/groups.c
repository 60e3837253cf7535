#include "runtime/groups.h"

#include <stdio.h>
#include <string.h>

#include "base/activity.h"
#include "types/notation.h"

typedef struct {
  Evaluator evaluator; /* of one group */
  Evaluator *outer;
  const Node *intrinsic;
  PlacementLevels levels;
  Label participant; /* such as "HOSPITALS 2, DEVICES" */
} Walk;

static Value *call_outer(Evaluator *evaluator, Value *function, Value *argument) {
  Evaluator *outer = ((Walk *)evaluator)->outer;
  return outer->call(outer, function, argument);
}

/* The argument as one participant of its outermost placement sees it. */
static Value *narrowed(Value *argument, size_t index, Error *error) {
  if (argument->kind == VALUE_FEDERATED && !argument->all_equal)
    return value_member(argument, index, error);
  if (argument->kind != VALUE_STRUCT) return value_retain(argument);
  Value *own = value_container(VALUE_STRUCT, argument->count, error);
  for (size_t i = 0; own != NULL && i < argument->count; i++)
    own = value_fill(own, i, narrowed(argument->items[i], index, error));
  return own;
}

/* `type` is that of the group's part of the result: a list, or for a total just a member. */
static Value *evaluate_group(Walk *walk, size_t size, const Type *type, Value *argument) {
  const Node *intrinsic = walk->intrinsic;
  walk->evaluator.client_count = size;
  Value *result =
      intrinsic->op->evaluate(&walk->evaluator, intrinsic->op, intrinsic->type, argument);
  if (result == NULL) return NULL;
  if (type->kind == TYPE_FEDERATED) {
    result->placement = type->placement;
    return result;
  }
  Value *total = value_member(result, 0, walk->evaluator.error);
  value_release(result);
  return total;
}

static Value *evaluate_level(Walk *walk, size_t depth, size_t group, const Type *type,
                             Value *argument) {
  Error *error = walk->evaluator.error;
  const Cardinality *level = &walk->levels.items[depth];
  const char *name =
      level->placement->name + (depth > 0 ? strlen(level[-1].placement->name) + 1 : 0);
  size_t size = group_size(level, group), used = strlen(walk->participant.text),
         room = sizeof walk->participant.text - used;
  char *label = walk->participant.text + used;
  if (depth + 1 == walk->levels.count) {
    snprintf(label, room, "%s", name);
    return evaluate_group(walk, size, type, argument);
  }
  Value *list = value_federated(type->placement, size, error);
  for (size_t i = 0; list != NULL && i < size; i++) {
    snprintf(label, room, "%s %zu, ", name, i);
    Value *own = narrowed(argument, i, error);
    list = value_fill(list, i,
                      own != NULL ? evaluate_level(walk, depth + 1, group_first(level, group) + i,
                                                   type->item, own)
                                  : NULL);
    value_release(own);
  }
  return list;
}

Value *groups_evaluate(Evaluator *evaluator, const Cardinalities *cardinalities,
                       const Node *intrinsic, Value *argument) {
  const Op *op = intrinsic->op;
  const Type *type = intrinsic->type, *members = type->result;
  if (op->kind == OP_FEDERATED_AGGREGATE || op->kind == OP_FEDERATED_COLLECT)
    members = op_parameter_count(op) == 1 ? type->parameter : type->parameter->fields[0].type;
  else if (op->kind == OP_IDENTITY || !type_varies(members))
    return op->evaluate(evaluator, op, type, argument);
  Walk walk = {{.call = call_outer, .error = evaluator->error}, evaluator, .intrinsic = intrinsic};
  if (!cardinalities_levels(cardinalities, members->placement, &walk.levels, evaluator->error))
    return NULL;
  const char *outer = activity()->participant;
  activity()->participant = walk.participant.text;
  Value *result = evaluate_level(&walk, 0, 0, type->result, argument);
  activity()->participant = outer;
  return result;
}
