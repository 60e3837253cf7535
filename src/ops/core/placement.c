/* Operations that place values, move them to the clients, and work on them where they are. */
#include "base/activity.h"
#include "ops/core/rules.h"

static const Placement *placement_of(const Op *op) {
  bool server = op == &op_federated_value_at_server || op == &op_federated_eval_at_server ||
                op == &op_federated_zip_at_server;
  return server ? &placement_server : &placement_clients;
}

/* Gives the placement, or NULL. */
static const Placement *expect_custom(Builder *builder, const Op *op, const Placement *placement) {
  if (placement == NULL || !placement_is_custom(placement))
    return builder_fail(builder, "placement", "%s needs a custom placement", op->name);
  if (placement_runs(placement)) return placement;
  builder_fail(builder, "placement", "no operation works at %s", placement->name);
  return builder_hint(builder, "%s", placement_name_rule);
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

static const Type *broadcast_type_at(Builder *builder, const Op *op, const Type *argument,
                                     const Placement *placement) {
  if (expect_custom(builder, op, placement) == NULL) return NULL;
  const Placement *source =
      placement_is_inside(placement, argument->placement) ? argument->placement : placement->outer;
  const Type *member =
      expect_member(builder, operand_of(&op_federated_broadcast, argument, 0), source);
  return type_federated(builder->types, member, placement, argument->all_equal, builder->error);
}

/* A source whose members differ comes as the one member that this group is inside. */
static Value *sent_member(Evaluator *evaluator, const Type *type, Value *source, size_t client) {
  (void)type, (void)client;
  return source->kind == VALUE_FEDERATED ? value_member(source, 0, evaluator->error)
                                         : value_retain(source);
}

static Value *broadcast(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  return each_member(evaluator, type, argument, sent_member);
}

static const Node *build_broadcast(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  const Placement *placement =
      arguments[1].node != NULL ? arguments[1].node->placement : &placement_clients;
  if (placement == &placement_clients)
    return build_on_zipped(builder, &op_federated_broadcast, arguments);
  if (placement != &placement_server)
    return build_intrinsic_at(builder, &op_federated_broadcast_to_custom,
                              build_zipped(builder, arguments[0].node), placement);
  builder_fail(builder, "placement", "federated_broadcast cannot send to SERVER");
  return builder_hint(builder, "aggregate the value, as with federated_sum or federated_mean");
}

static const Type *value_type(Builder *builder, const Op *op, const Type *argument) {
  return all_equal_at(builder, expect_local(builder, operand_of(op, argument, 0)),
                      placement_of(op));
}

static const Type *value_type_at(Builder *builder, const Op *op, const Type *argument,
                                 const Placement *placement) {
  const Type *member = expect_local(builder, operand_of(op, argument, 0));
  return all_equal_at(builder, member, expect_custom(builder, op, placement));
}

static Value *place(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  return value_all_equal(type->result->placement, value_retain(argument), evaluator->error);
}

static const Type *eval_type(Builder *builder, const Op *op, const Type *argument) {
  return type_at(builder, expect_result(builder, operand_of(op, argument, 0), NULL),
                 placement_of(op));
}

static const Type *eval_type_at(Builder *builder, const Op *op, const Type *argument,
                                const Placement *placement) {
  if (expect_custom(builder, op, placement) == NULL) return NULL;
  return type_at(builder, expect_result(builder, operand_of(op, argument, 0), NULL), placement);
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
                            const Op *at_server, const Op *at_custom, const Node *operand) {
  if (placement == &placement_clients) return build_intrinsic(builder, at_clients, &operand);
  if (placement == &placement_server) return build_intrinsic(builder, at_server, &operand);
  return build_intrinsic_at(builder, at_custom, operand, placement);
}

static const Node *build_value(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  return build_at(builder, arguments[1].node->placement, &op_federated_value_at_clients,
                  &op_federated_value_at_server, &op_federated_value_at_custom, arguments[0].node);
}

static const Node *build_eval(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  return build_at(builder, arguments[1].node->placement, &op_federated_eval_at_clients,
                  &op_federated_eval_at_server, &op_federated_eval_at_custom,
                  build_function(builder, &arguments[0], NULL));
}

static const Type *map_type(Builder *builder, const Op *op, const Type *argument) {
  Operand value = operand_of(op, argument, 1);
  const Placement *placement = op == &op_federated_apply ? &placement_server : group_of(value.type);
  const Type *member = expect_member(builder, value, placement);
  const Type *result = expect_result(builder, operand_of(op, argument, 0), member);
  if (op != &op_federated_map_all_equal) return type_at(builder, result, placement);
  if (!value.type->all_equal)
    return fail_operand(builder, value, "a value that is the same at all clients");
  return all_equal_at(builder, result, placement);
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

/* A mixture counts as being at its innermost placement, since its usual cure is a broadcast. */
static const Placement *zip_placement(const Type *type) {
  const Placement *found =
      type->placement != NULL && placement_runs(type->placement) ? type->placement : NULL;
  for (size_t i = 0; i < type->count; i++) {
    const Placement *own = zip_placement(type->fields[i].type);
    if (found == NULL || placement_is_inside(own, found)) found = own;
  }
  return found;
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
  const Placement *placement = op == &op_federated_zip_at_custom
                                   ? expect_custom(builder, op, zip_placement(argument))
                                   : placement_of(op);
  if (placement == NULL) return NULL;
  return type_at(builder, zipped_member(builder, argument, placement), placement);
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

static const Node *build_zip(Builder *builder, const Op *op, const Argument *arguments) {
  const Placement *placement = zip_placement(arguments[0].node->type);
  op = placement == &placement_server ? &op_federated_zip_at_server : &op_federated_zip_at_clients;
  if (placement != NULL && placement_is_custom(placement)) op = &op_federated_zip_at_custom;
  return build_intrinsic(builder, op, &arguments[0].node);
}

const Op op_federated_broadcast_operator = {
    .name = "federated_broadcast",
    .summary =
        "Sends a value at the server to every client, or a value to a placement inside its own.",
    .kind = OP_OPERATOR,
    .parameters = {{.name = "value"}, {"placement", PARAMETER_PLACEMENT, .optional = true}},
    .build = build_broadcast,
};

const Op op_federated_broadcast = {
    .name = "federated_broadcast",
    .summary = "Sends a value at the server to every client.",
    .kind = OP_FEDERATED_BROADCAST,
    .internal = true,
    .parameters = {{.name = "value"}},
    .build = build_on_zipped,
    .type = broadcast_type,
    .evaluate = broadcast,
};

const Op op_federated_value = {
    .name = "federated_value",
    .summary = "Places a value at CLIENTS, at SERVER or at a custom placement.",
    .kind = OP_OPERATOR,
    .parameters = {{.name = "value"}, {.name = "placement", .kind = PARAMETER_PLACEMENT}},
    .build = build_value,
};

const Op op_federated_eval = {
    .name = "federated_eval",
    .summary = "Calls a function with no parameter once at each participant of the placement.",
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
                       rule,                                                                       \
                       .evaluate = (meaning)}

CHOSEN_OP(federated_value_at_clients, OP_FEDERATED_VALUE, .type = value_type, place,
          "Places a value at every client.", {.name = "value"});
CHOSEN_OP(federated_value_at_server, OP_FEDERATED_VALUE, .type = value_type, place,
          "Places a value at the server.", {.name = "value"});
CHOSEN_OP(federated_eval_at_clients, OP_FEDERATED_EVAL, .type = eval_type, eval,
          "Calls a function once at each client.", FUNCTION("function"));
CHOSEN_OP(federated_eval_at_server, OP_FEDERATED_EVAL, .type = eval_type, eval,
          "Calls a function at the server.", FUNCTION("function"));
CHOSEN_OP(federated_apply, OP_FEDERATED_MAP, .type = map_type, map,
          "Calls a function on a value at the server.", FUNCTION("function"), {.name = "value"});
CHOSEN_OP(federated_map_all_equal, OP_FEDERATED_MAP, .type = map_type, map,
          "Calls a function on a value that all clients share.", FUNCTION("function"),
          {.name = "value"});
CHOSEN_OP(federated_zip_at_clients, OP_FEDERATED_ZIP, .type = zip_type, zip,
          "Zips a struct of values at the clients.", {.name = "values"});
CHOSEN_OP(federated_zip_at_server, OP_FEDERATED_ZIP, .type = zip_type, zip,
          "Zips a struct of values at the server.", {.name = "values"});
CHOSEN_OP(federated_zip_at_custom, OP_FEDERATED_ZIP, .type = zip_type, zip,
          "Zips a struct of values at a custom placement.", {.name = "values"});
CHOSEN_OP(federated_broadcast_to_custom, OP_FEDERATED_BROADCAST, .type_at = broadcast_type_at,
          broadcast, "Sends a value to the custom placement that its result has.",
          {.name = "value"});
CHOSEN_OP(federated_value_at_custom, OP_FEDERATED_VALUE, .type_at = value_type_at, place,
          "Places a value at the custom placement that its result has.", {.name = "value"});
CHOSEN_OP(federated_eval_at_custom, OP_FEDERATED_EVAL, .type_at = eval_type_at, eval,
          "Calls a function once at each participant of the custom placement that its result has.",
          FUNCTION("function"));
