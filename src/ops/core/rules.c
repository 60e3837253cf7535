#include "ops/core/rules.h"

#include <stdio.h>

const char carry_hint[] = "what a loop carries keeps one type: start it with the dtypes and sizes "
                          "that each step gives (0.0 is a float, and 0 an integer)";

const Placement *group_of(const Type *type) {
  bool is_group = type != NULL && type->placement != NULL && type->placement->outer != NULL;
  return is_group ? type->placement : &placement_clients;
}

const Type *type_at(Builder *builder, const Type *member, const Placement *placement) {
  return type_federated(builder->types, member, placement, placement->all_equal, builder->error);
}

const Type *pair_of(Builder *builder, const Type *first, const Type *second) {
  return type_pair(builder->types, first, second, builder->error);
}

static void *fail_named(Builder *builder, const char *name, Operand operand, const char *wanted) {
  return builder_fail(builder, name, "%s needs %s for `%s`, but got %s", operand.op->name, wanted,
                      operand.op->parameters[operand.index].name, type_label(operand.type).text);
}

void *fail_operand(Builder *builder, Operand operand, const char *wanted) {
  return fail_named(builder, "type", operand, wanted);
}

void *hint_placement(Builder *builder, const Type *type, const Placement *placement) {
  if (placement == NULL)
    return builder_hint(builder, "work on its members with federated_map(function, value)");
  if (hint_move(builder, type->placement, placement)) return NULL;
  if (type_is_local(type))
    return builder_hint(builder, "place it first with federated_value(value, %s)", placement->name);
  if (type->kind == TYPE_STRUCT) return builder_hint(builder, "zip it first with federated_zip");
  return NULL;
}

const Type *expect_member(Builder *builder, Operand operand, const Placement *placement) {
  if (builder_failed(builder)) return NULL;
  const Type *type = operand.type;
  if (type_is_at(type, placement) && (type->all_equal || !placement->all_equal))
    return type->member;
  Label wanted;
  snprintf(wanted.text, sizeof wanted.text, "%s value at %s", placement->all_equal ? "one" : "a",
           placement->name);
  fail_named(builder, "placement", operand, wanted.text);
  return hint_placement(builder, type, placement);
}

const Type *expect_group_member(Builder *builder, Operand operand) {
  return expect_member(builder, operand, group_of(operand.type));
}

const Type *expect_local(Builder *builder, Operand operand) {
  if (builder_failed(builder)) return NULL;
  const Type *type = operand.type;
  if (type_is_local(type)) return type;
  if (!type_contains(type, TYPE_FEDERATED))
    return fail_operand(builder, operand, "tensors, structs or sequences");
  fail_named(builder, "placement", operand, "a value with no placement");
  return hint_placement(builder, type, NULL);
}

const Type *expect_element(Builder *builder, Operand operand) {
  const Type *type = expect_local(builder, operand);
  if (type == NULL) return NULL;
  return type->kind == TYPE_SEQUENCE ? type->member : fail_operand(builder, operand, "a sequence");
}

const Type *expect_result(Builder *builder, Operand operand, const Type *given) {
  if (builder_failed(builder)) return NULL;
  const Type *type = operand.type;
  if (type->kind != TYPE_FUNCTION) return fail_operand(builder, operand, "a function");
  if (type_contains(type, TYPE_FEDERATED)) {
    fail_named(builder, "placement", operand, "a local function");
    return builder_hint(builder, "it runs in one place, on members: write its types without @");
  }
  if (given == NULL && type->parameter != NULL)
    return fail_operand(builder, operand, "a function with no parameter");
  if (given != NULL && (type->parameter == NULL || !type_accepts(type->parameter, given)))
    return builder_fail(builder, "type", "%s calls `%s` on %s, but its type is %s",
                        operand.op->name, operand.op->parameters[operand.index].name,
                        type_label(given).text, type_label(type).text);
  if (type_is_local(type->result)) return type->result;
  return fail_operand(builder, operand, "a function that gives data");
}

const Type *expect_function(Builder *builder, Operand operand, const Type *given,
                            const Type *result) {
  const Type *found = expect_result(builder, operand, given);
  if (found == NULL || found == result) return found;
  return builder_fail(builder, "type", "%s needs `%s` to give exactly %s, but it gives %s",
                      operand.op->name, operand.op->parameters[operand.index].name,
                      type_label(result).text, type_label(found).text);
}

const Node *build_zipped(Builder *builder, const Node *value) {
  if (builder_failed(builder)) return NULL;
  bool zips = value->type->kind == TYPE_STRUCT && type_contains(value->type, TYPE_FEDERATED);
  return zips ? apply(builder, &op_federated_zip, value) : value;
}

const Node *build_on_zipped(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *value = build_zipped(builder, arguments[0].node);
  return build_intrinsic(builder, op, &value);
}

/* A call whose values are about to be replaced by their members. */
typedef struct {
  const Op *op;
  const Argument *arguments;
  size_t value_count;
} PlacedCall;

static const Node *emit_on_members(void *state, Builder *builder, const Node *members) {
  const PlacedCall *call = state;
  Argument arguments[MAX_PARAMETERS];
  size_t count = op_parameter_count(call->op), used = 0;
  for (size_t i = 0; i < count; i++) {
    arguments[i] = call->arguments[i];
    if (call->op->parameters[i].kind == PARAMETER_VALUE)
      arguments[i].node = call->value_count == 1 ? members : build_select(builder, members, used++);
  }
  return build_operator(builder, call->op, arguments, count);
}

const Node *build_at_placement(Builder *builder, const Op *op, const Argument *arguments) {
  PlacedCall call = {op, arguments, 0};
  const Node *values[MAX_PARAMETERS] = {0};
  const Placement *placement = NULL;
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    if (op->parameters[i].kind != PARAMETER_VALUE) continue;
    const Type *type = arguments[i].node->type;
    if (placement == NULL) placement = type->placement;
    if (placement != NULL && !type_is_at(type, placement)) {
      builder_fail(builder, "placement", "%s needs `%s` at %s, like the sequence, but got %s",
                   op->name, op->parameters[i].name, placement->name, type_label(type).text);
      return hint_placement(builder, type, placement);
    }
    values[call.value_count++] = arguments[i].node;
  }
  const Node *value =
      call.value_count == 1 ? values[0] : node_struct(builder, values, NULL, call.value_count);
  Argument mapped[] = {{.emit = emit_on_members, .state = &call}, {.node = value}};
  return build_operator(builder, &op_federated_map, mapped, COUNT_OF(mapped));
}

static const Node *call_function(Builder *builder, const Argument *function, const Node *argument) {
  if (builder_failed(builder)) return NULL;
  return function->node != NULL ? build_call(builder, function->node, argument)
                                : function->emit(function->state, builder, argument);
}

const Node *build_forwarder(Builder *builder, const Argument *function, const Type *parameter) {
  Scope scope;
  const Node *argument = scope_open(builder, &scope, NULL, parameter);
  scope.local = true;
  const Node *result = call_function(builder, function, argument);
  if (!builder_failed(builder) && type_contains(result->type, TYPE_FEDERATED)) {
    builder_fail(builder, "placement", "a local function cannot give the placed value %s",
                 type_label(result->type).text);
    builder_hint(builder, "pass it to federated_map as part of the value, and use its member");
  }
  return scope_close(builder, &scope, result);
}

static bool names_its_pair(const Type *function) {
  const Type *pair = function->parameter;
  return pair != NULL && pair->count == 2 &&
         (pair->fields[0].name != NULL || pair->fields[1].name != NULL);
}

const Node *build_pair_function(Builder *builder, const Argument *function, const Type *first,
                                const Type *second) {
  const Type *pair = pair_of(builder, first, second);
  if (builder_failed(builder)) return NULL;
  const Node *node = function->node;
  bool fits =
      node != NULL && names_its_pair(node->type) && type_accepts(node->type->parameter, pair);
  return node == NULL || fits ? build_forwarder(builder, function, pair) : node;
}

const Node *emit_conformed(void *state, Builder *builder, const Node *argument) {
  const Conformed *conformed = state;
  const Node *result = call_function(builder, conformed->function, argument);
  if (builder_failed(builder)) return NULL;
  result = build_conform(builder, result, conformed->result, conformed->what);
  if (result == NULL && conformed->hint != NULL && builder->error->status == HANSA_PROGRAM_ERROR)
    error_set_hint(builder->error, "%s", conformed->hint);
  return result;
}

Argument conformed_argument(Conformed *conformed) {
  if (conformed->function->node != NULL) return *conformed->function;
  return (Argument){.emit = emit_conformed, .state = conformed};
}

const Node *build_step(Builder *builder, const Argument *function, const Type *carry,
                       const Type *element) {
  Conformed conformed = {function, carry, "the result of a step", carry_hint};
  Argument step = conformed_argument(&conformed);
  return build_pair_function(builder, &step, carry, element);
}

Shape shape_when_empty(const Shape *shape) {
  Shape empty = {.dtype = shape->dtype, .rank = shape->rank == UNKNOWN ? 0 : shape->rank};
  for (int axis = 0; axis < empty.rank; axis++)
    empty.dims[axis] = shape->dims[axis] == UNKNOWN ? 0 : shape->dims[axis];
  return empty;
}

Value *run_binary(const Op *op, Value *x, Value *y, Error *error) {
  Value *result = x != NULL && y != NULL ? op_run_tensor(op, (Value *[]){x, y}, error) : NULL;
  value_release(x);
  value_release(y);
  return result;
}

Value *run_cast(Value *tensor, DType dtype, Error *error) {
  if (tensor == NULL || tensor->dtype == dtype) return tensor;
  Value *number = value_tensor_copy(&(Shape){DTYPE_INT64, 1, {1}}, &(int64_t){dtype}, error);
  return run_binary(&op_cast, tensor, number, error);
}

Value *list_members(Evaluator *evaluator, const Value *federated) {
  Value *members = value_container(VALUE_SEQUENCE, evaluator->client_count, evaluator->error);
  bool filled = members != NULL;
  for (size_t i = 0; filled && i < members->count; i++) {
    members->items[i] =
        at_client(value_member(federated, i, evaluator->error), i, evaluator->error);
    filled = members->items[i] != NULL;
  }
  return value_if(filled, members);
}

Value *call_on_pair(Evaluator *evaluator, Value *function, Value *first, Value *second) {
  Value *pair = value_struct((Value *[]){first, value_retain(second)}, 2, evaluator->error);
  Value *result = pair == NULL ? NULL : evaluator->call(evaluator, function, pair);
  value_release(pair);
  return result;
}

Value *value_if(bool filled, Value *container) {
  if (filled) return container;
  value_release(container);
  return NULL;
}
