/* Operations that send each client the parts of a server value that it asks for. */
#include "ops/core/rules.h"

enum { KEYS, MAX_KEY, TABLE, SELECTOR };

static const Type *key_type(Builder *builder) {
  return type_scalar(builder->types, DTYPE_INT32, builder->error);
}

static const Type *select_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *keys = expect_member(builder, operand_of(op, argument, KEYS), &placement_clients);
  const Type *max_key =
      expect_member(builder, operand_of(op, argument, MAX_KEY), &placement_server);
  const Type *table = expect_member(builder, operand_of(op, argument, TABLE), &placement_server);
  if (builder_failed(builder)) return NULL;
  const Type *key = key_type(builder);
  if (keys->shape.dtype != DTYPE_INT32 || keys->shape.rank != 1 || !keys->known)
    return fail_operand(builder, operand_of(op, argument, KEYS), "an int32 vector of a known size");
  if (max_key != key)
    return fail_operand(builder, operand_of(op, argument, MAX_KEY), "int32@SERVER");
  const Type *part =
      expect_result(builder, operand_of(op, argument, SELECTOR), pair_of(builder, table, key));
  if (part == NULL) return NULL;
  if (operand_of(op, argument, SELECTOR).type->parameter->fields[1].type != key)
    return fail_operand(builder, operand_of(op, argument, SELECTOR),
                        "a function whose key is exactly int32");
  if (type_contains(part, TYPE_SEQUENCE))
    return fail_operand(builder, operand_of(op, argument, SELECTOR),
                        "a function that gives no sequence");
  return type_at(builder, type_sequence(builder->types, part, builder->error), &placement_clients);
}

static const Node *build_selection(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *table = build_zipped(builder, arguments[TABLE].node);
  if (table == NULL) return NULL;
  const Type *member = expect_member(builder, operand_from(op, table, TABLE), &placement_server);
  const Node *selector =
      build_pair_function(builder, &arguments[SELECTOR], member, key_type(builder));
  return build_intrinsic(
      builder, op,
      (const Node *[]){arguments[KEYS].node, arguments[MAX_KEY].node, table, selector});
}

typedef struct {
  Evaluator *evaluator;
  Value *table, *selector;
  Map parts;          /* by key; borrowed from the result */
  LIST(Value *) keys; /* hold the bytes of the map's keys */
} Selection;

static Value *select_part(Selection *selection, const int32_t *key) {
  Error *error = selection->evaluator->error;
  Value *part = map_get_bytes(&selection->parts, key, sizeof *key);
  if (part != NULL) return value_retain(part);
  Value *scalar = value_scalar(DTYPE_INT32, key, error);
  part = call_on_pair(selection->evaluator, selection->selector, value_retain(selection->table),
                      scalar);
  value_release(scalar);
  return value_if(part != NULL && map_put_bytes(&selection->parts, key, sizeof *key, part, error),
                  part);
}

static Value *select_for_client(Selection *selection, const Value *all_keys, size_t client) {
  Error *error = selection->evaluator->error;
  if (!list_reserve(&selection->keys, selection->keys.count + 1, error)) return NULL;
  Value *keys = value_member(all_keys, client, error);
  if (keys == NULL) return NULL;
  selection->keys.items[selection->keys.count++] = keys;
  Value *parts = value_container(VALUE_SEQUENCE, keys->count, error);
  bool filled = parts != NULL;
  for (size_t i = 0; filled && i < keys->count; i++) {
    parts->items[i] = select_part(selection, (const int32_t *)keys->data + i);
    filled = parts->items[i] != NULL;
  }
  return value_if(filled, parts);
}

/* The selector runs once for each distinct key. */
static Value *select_all(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  Error *error = evaluator->error;
  Selection selection = {.evaluator = evaluator, .selector = argument->items[SELECTOR]};
  selection.table = value_member(argument->items[TABLE], 0, error);
  if (selection.table == NULL) return NULL;
  Value *result = value_federated(&placement_clients, evaluator->client_count, error);
  bool filled = result != NULL;
  for (size_t i = 0; filled && i < result->count; i++) {
    result->items[i] = at_client(select_for_client(&selection, argument->items[KEYS], i), i, error);
    filled = result->items[i] != NULL;
  }
  for (size_t i = 0; i < selection.keys.count; i++) value_release(selection.keys.items[i]);
  memory_free(selection.keys.items);
  map_destroy(&selection.parts);
  value_release(selection.table);
  return value_if(filled, result);
}

#define SELECT_OP(uri, hidden, text)                                                               \
  const Op op_##uri = {.name = #uri,                                                               \
                       .summary = (text),                                                          \
                       .kind = OP_FEDERATED_SELECT,                                                \
                       .parameters = {{.name = "keys"},                                            \
                                      {.name = "max_key"},                                         \
                                      {.name = "value"},                                           \
                                      FUNCTION("select")},                                         \
                       .secure = (hidden),                                                         \
                       .build = build_selection,                                                   \
                       .type = select_type,                                                        \
                       .evaluate = select_all}

SELECT_OP(federated_select, false,
          "Gives each client select(value, key) for each of its keys, in order.");
SELECT_OP(federated_secure_select, true,
          "Marks a selection whose keys a backend should hide; Hansa's own does not hide them.");
