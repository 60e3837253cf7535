/* Operations that place values, move them to the clients, and work on them where they are. */
#include "base/activity.h"
#include "ops/core/rules.h"

static const Placement *placement_of(const Op *op) {
  bool server = op == &op_federated_value_at_server || op == &op_federated_eval_at_server ||
                op == &op_federated_apply || op == &op_federated_zip_at_server;
  return server ? &placement_server : &placement_clients;
}

static const Type *all_equal_at(Builder *builder, const Type *member, const Placement *placement) {
  return type_federated(builder->types, member, placement, true, builder->error);
}

typedef Value *MemberRule(Evaluator *evaluator, const Type *type, Value *argument, size_t client);

/* A value of the intrinsic's result type, with each member made by the rule. */
static Value *each_member(Evaluator *evaluator, const Type *type, Value *argument,
                          MemberRule *rule) {
  const Placement *placement = type->result->placement;
  Error *error = evaluator->error;
  if (type->result->all_equal || placement == &placement_server)
    return value_all_equal(placement, rule(evaluator, type, argument, 0), error);
  Value *result = value_federated(placement, evaluator->client_count, error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < result->count; i++) {
    activity_enter_client(i);
    result->items[i] = at_client(rule(evaluator, type, argument, i), i, error);
    activity_leave_client();
    filled = result->items[i] != NULL;
  }
  return value_if(filled, result);
}

static const Type *broadcast_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *member = expect_member(builder, operand_of(op, argument, 0), &placement_server);
  return all_equal_at(builder, member, &placement_clients);
}

static Value *broadcast(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  Error *error = evaluator->error;
  return value_all_equal(&placement_clients, value_member(argument, 0, error), error);
}

static const Type *value_type(Builder *builder, const Op *op, const Type *argument) {
  return all_equal_at(builder, expect_local(builder, operand_of(op, argument, 0)),
                      placement_of(op));
}

static Value *place(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)type;
  return value_all_equal(placement_of(op), value_retain(argument), evaluator->error);
}

static const Type *eval_type(Builder *builder, const Op *op, const Type *argument) {
  return type_at(builder, expect_result(builder, operand_of(op, argument, 0), NULL),
                 placement_of(op));
}

static Value *eval_member(Evaluator *evaluator, const Type *type, Value *function, size_t client) {
  (void)type, (void)client;
  return evaluator->call(evaluator, function, NULL);
}

static Value *eval(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  return each_member(evaluator, type, argument, eval_member);
}

static const Node *build_at(Builder *builder, const Placement *placement, const Op *at_clients,
                            const Op *at_server, const Node *operand) {
  if (placement == &placement_clients) return build_intrinsic(builder, at_clients, &operand);
  if (placement == &placement_server) return build_intrinsic(builder, at_server, &operand);
  return builder_fail(builder, "placement", "operators work at CLIENTS or SERVER, not at %s",
                      placement->name);
}

static const Node *build_value(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  return build_at(builder, arguments[1].node->placement, &op_federated_value_at_clients,
                  &op_federated_value_at_server, arguments[0].node);
}

static const Node *build_eval(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  return build_at(builder, arguments[1].node->placement, &op_federated_eval_at_clients,
                  &op_federated_eval_at_server, build_function(builder, &arguments[0], NULL));
}

static const Type *map_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *member = expect_member(builder, operand_of(op, argument, 1), placement_of(op));
  const Type *result = expect_result(builder, operand_of(op, argument, 0), member);
  if (op != &op_federated_map_all_equal) return type_at(builder, result, placement_of(op));
  if (!operand_of(op, argument, 1).type->all_equal)
    return fail_operand(builder, operand_of(op, argument, 1),
                        "a value that is the same at all clients");
  return all_equal_at(builder, result, &placement_clients);
}

static Value *map_member(Evaluator *evaluator, const Type *type, Value *argument, size_t client) {
  (void)type;
  Value *member = value_member(argument->items[1], client, evaluator->error);
  Value *result = member == NULL ? NULL : evaluator->call(evaluator, argument->items[0], member);
  value_release(member);
  return result;
}

static Value *map(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  return each_member(evaluator, type, argument, map_member);
}

static const Node *build_map(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *value = build_zipped(builder, arguments[1].node);
  if (value == NULL) return NULL;
  if (value->type->kind != TYPE_FEDERATED) {
    builder_fail(builder, "placement", "%s needs a placed value, but got %s", op->name,
                 type_label(value->type).text);
    return builder_hint(builder, "call the function directly, or place the value first with "
                                 "federated_value");
  }
  const Node *function = build_function(builder, &arguments[0], value->type->member);
  if (type_is_at(value->type, &placement_server)) op = &op_federated_apply;
  return build_intrinsic(builder, op, (const Node *[]){function, value});
}

static bool is_placed_at(const Type *type, const Placement *placement) {
  if (type->kind != TYPE_STRUCT) return type_is_at(type, placement);
  for (size_t i = 0; i < type->count; i++)
    if (is_placed_at(type->fields[i].type, placement)) return true;
  return false;
}

static const Type *zipped_member(Builder *builder, const Type *type, const Placement *placement) {
  if (type_is_at(type, placement) && (type->all_equal || !placement->all_equal))
    return type->member;
  if (type->kind != TYPE_STRUCT) {
    builder_fail(builder, "placement", "values that go together must all be at %s, but one is %s",
                 placement->name, type_label(type).text);
    return hint_placement(builder, type, placement);
  }
  Field *fields = builder_allocate(builder, type->count + 1, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++) {
    fields[i].name = type->fields[i].name;
    fields[i].type = zipped_member(builder, type->fields[i].type, placement);
    if (fields[i].type == NULL) return NULL;
  }
  return type_struct(builder->types, fields, type->count, builder->error);
}

static const Type *zip_type(Builder *builder, const Op *op, const Type *argument) {
  if (argument->kind != TYPE_STRUCT || !type_contains(argument, TYPE_FEDERATED))
    return fail_operand(builder, operand_of(&op_federated_zip, argument, 0),
                        "a struct of placed values");
  return type_at(builder, zipped_member(builder, argument, placement_of(op)), placement_of(op));
}

static Value *zip_member(Evaluator *evaluator, const Type *type, Value *argument, size_t client) {
  if (argument->kind != VALUE_STRUCT) return value_member(argument, client, evaluator->error);
  Value *member = value_container(VALUE_STRUCT, argument->count, evaluator->error);
  bool filled = member != NULL;
  for (size_t i = 0; filled && i < argument->count; i++) {
    member->items[i] = zip_member(evaluator, type, argument->items[i], client);
    filled = member->items[i] != NULL;
  }
  return value_if(filled, member);
}

static Value *zip(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  return each_member(evaluator, type, argument, zip_member);
}

/* A mixture counts as being at the clients, since its usual cure is a broadcast. */
static const Node *build_zip(Builder *builder, const Op *op, const Argument *arguments) {
  const Type *type = arguments[0].node->type;
  bool server = is_placed_at(type, &placement_server) && !is_placed_at(type, &placement_clients);
  op = server ? &op_federated_zip_at_server : &op_federated_zip_at_clients;
  return build_intrinsic(builder, op, &arguments[0].node);
}

const Op op_federated_broadcast = {
    .name = "federated_broadcast",
    .summary = "Sends a value at the server to every client.",
    .kind = OP_FEDERATED_BROADCAST,
    .parameters = {{.name = "value"}},
    .build = build_on_zipped,
    .type = broadcast_type,
    .evaluate = broadcast,
};

const Op op_federated_value = {
    .name = "federated_value",
    .summary = "Places a value at CLIENTS or at SERVER.",
    .kind = OP_OPERATOR,
    .parameters = {{.name = "value"}, {.name = "placement", .kind = PARAMETER_PLACEMENT}},
    .build = build_value,
};

const Op op_federated_eval = {
    .name = "federated_eval",
    .summary = "Calls a function with no parameter at each client, or at the server.",
    .kind = OP_OPERATOR,
    .parameters = {FUNCTION("function"), {.name = "placement", .kind = PARAMETER_PLACEMENT}},
    .build = build_eval,
};

const Op op_federated_zip = {
    .name = "federated_zip",
    .summary = "Turns a struct of values with one placement into a placed struct.",
    .kind = OP_OPERATOR,
    .parameters = {{.name = "values"}},
    .build = build_zip,
};

const Op op_federated_map = {
    .name = "federated_map",
    .summary = "Calls a function on each member of a placed value, where that member is.",
    .kind = OP_FEDERATED_MAP,
    .parameters = {FUNCTION("function"), {.name = "value"}},
    .build = build_map,
    .type = map_type,
    .evaluate = map,
};

/* The operations that the operators above choose between. */
#define CHOSEN_OP(uri, KIND, rule, meaning, text, ...)                                             \
  const Op op_##uri = {.name = #uri,                                                               \
                       .summary = (text),                                                          \
                       .kind = (KIND),                                                             \
                       .internal = true,                                                           \
                       .parameters = {__VA_ARGS__},                                                \
                       .type = (rule),                                                             \
                       .evaluate = (meaning)}

CHOSEN_OP(federated_value_at_clients, OP_FEDERATED_VALUE, value_type, place,
          "Places a value at every client.", {.name = "value"});
CHOSEN_OP(federated_value_at_server, OP_FEDERATED_VALUE, value_type, place,
          "Places a value at the server.", {.name = "value"});
CHOSEN_OP(federated_eval_at_clients, OP_FEDERATED_EVAL, eval_type, eval,
          "Calls a function once at each client.", FUNCTION("function"));
CHOSEN_OP(federated_eval_at_server, OP_FEDERATED_EVAL, eval_type, eval,
          "Calls a function at the server.", FUNCTION("function"));
CHOSEN_OP(federated_apply, OP_FEDERATED_MAP, map_type, map,
          "Calls a function on a value at the server.", FUNCTION("function"), {.name = "value"});
CHOSEN_OP(federated_map_all_equal, OP_FEDERATED_MAP, map_type, map,
          "Calls a function on a value that all clients share.", FUNCTION("function"),
          {.name = "value"});
CHOSEN_OP(federated_zip_at_clients, OP_FEDERATED_ZIP, zip_type, zip,
          "Zips a struct of values at the clients.", {.name = "values"});
CHOSEN_OP(federated_zip_at_server, OP_FEDERATED_ZIP, zip_type, zip,
          "Zips a struct of values at the server.", {.name = "values"});
