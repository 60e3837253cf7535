#include "values/cardinality.h"

#include "types/notation.h"

const Cardinality *cardinalities_find(const Cardinalities *cardinalities,
                                      const Placement *placement) {
  for (size_t i = 0; i < cardinalities->count; i++)
    if (cardinalities->items[i].placement == placement) return &cardinalities->items[i];
  return NULL;
}

static bool add(Cardinalities *cardinalities, Cardinality found, Error *error) {
  const Cardinality *known = cardinalities_find(cardinalities, found.placement);
  if (known == NULL) return list_push(cardinalities, found, error);
  if (known->count == found.count) return true;
  error_set(error, HANSA_DATA_ERROR,
            "conflicting cardinalities: one value at %s has %zu members, and another has %zu",
            found.placement->name, known->count, found.count);
  error->name = "conflict";
  return fail_hint(error, "give every such value one member for each participant");
}

static bool infer_federated(const Value *value, const Type *type, Cardinalities *cardinalities,
                            Error *error) {
  if (type->all_equal) return true;
  if (value->kind == VALUE_FEDERATED)
    return value->all_equal ||
           add(cardinalities, (Cardinality){type->placement, value->count}, error);
  error_set(error, HANSA_DATA_ERROR, "a value of type %s must be a list", type_label(type).text);
  error->name = "not_a_list";
  return fail_hint(error, "give one member for each participant");
}

/* Each field is finished before it is merged, which decides which of two errors comes first. */
static bool infer_field(const Value *value, const Type *type, Cardinalities *cardinalities,
                        Error *error) {
  if (type->kind != TYPE_STRUCT) return cardinalities_infer(value, type, cardinalities, error);
  Cardinalities own = {0};
  bool ok = cardinalities_infer(value, type, &own, error);
  for (size_t i = 0; ok && i < own.count; i++) ok = add(cardinalities, own.items[i], error);
  memory_free(own.items);
  return ok;
}

bool cardinalities_infer(const Value *value, const Type *type, Cardinalities *cardinalities,
                         Error *error) {
  if (value == NULL || !type_contains(type, TYPE_FEDERATED)) return true;
  if (type->kind == TYPE_FEDERATED) return infer_federated(value, type, cardinalities, error);
  for (size_t i = 0; value->kind == VALUE_STRUCT && i < type->count && i < value->count; i++)
    if (!infer_field(value->items[i], type->fields[i].type, cardinalities, error)) return false;
  return true;
}

bool check_placements(const Type *type, Error *error) {
  if (type == NULL || !type_contains(type, TYPE_FEDERATED)) return true;
  for (size_t i = 0; i < type->count; i++)
    if (!check_placements(type->fields[i].type, error)) return false;
  if (type->kind != TYPE_FEDERATED || type_is_at(type, &placement_clients) ||
      (type_is_at(type, &placement_server) && type->all_equal))
    return true;
  error_set(error, HANSA_PROGRAM_ERROR, "no executor holds values of type %s",
            type_label(type).text);
  error->name = "placement";
  return fail_hint(error, "a program that runs uses only {T}@CLIENTS, T@CLIENTS and T@SERVER");
}

bool check_argument(const Value *argument, const Type *function, size_t *count, Error *error) {
  const Type *type = function->parameter;
  if ((argument == NULL) != (type == NULL))
    return fail(error, HANSA_DATA_ERROR, "a function of type %s was called with %s argument",
                type_label(function).text, argument == NULL ? "no" : "an");
  if (!check_placements(type, error)) return false;
  if (type == NULL) return true;
  Cardinalities cardinalities = {0};
  bool ok = cardinalities_infer(argument, type, &cardinalities, error) &&
            value_check(argument, type, error);
  const Cardinality *clients = cardinalities_find(&cardinalities, &placement_clients);
  if (clients != NULL) *count = clients->count;
  memory_free(cardinalities.items);
  return ok;
}

bool check_client_count(const Value *value, const Type *type, size_t count, Error *error) {
  if (!type_contains(type, TYPE_FEDERATED)) return true;
  Cardinalities cardinalities = {0};
  bool ok = add(&cardinalities, (Cardinality){&placement_clients, count}, error) &&
            cardinalities_infer(value, type, &cardinalities, error);
  memory_free(cardinalities.items);
  return ok;
}

Value *value_spread(Value *value, const Type *type, size_t client_count, Error *error) {
  if (value == NULL || !type_contains(type, TYPE_FEDERATED)) return value;
  Value *spread;
  if (type->kind == TYPE_STRUCT) {
    spread = value_container(VALUE_STRUCT, type->count, error);
    for (size_t i = 0; spread != NULL && i < type->count; i++) {
      spread->items[i] =
          value_spread(value_retain(value->items[i]), type->fields[i].type, client_count, error);
      if (spread->items[i] != NULL) continue;
      value_release(spread);
      spread = NULL;
    }
  } else if (type_is_at(type, &placement_clients) && value->all_equal && !type->all_equal) {
    spread = value_repeated(value_member(value, 0, error), client_count, error);
  } else {
    return value;
  }
  value_release(value);
  return spread;
}
