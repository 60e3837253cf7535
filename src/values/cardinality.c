#include "values/cardinality.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "types/notation.h"

enum { MAX_GIVEN_PARTICIPANTS = 1000000000 };

typedef LIST(size_t) Ends;

void cardinalities_destroy(Cardinalities *cardinalities) {
  for (size_t i = 0; i < cardinalities->count; i++) memory_free(cardinalities->items[i].ends);
  memory_free(cardinalities->items);
}

const Cardinality *cardinalities_find(const Cardinalities *cardinalities,
                                      const Placement *placement) {
  for (size_t i = 0; cardinalities != NULL && i < cardinalities->count; i++)
    if (cardinalities->items[i].placement == placement) return &cardinalities->items[i];
  return NULL;
}

static Cardinality one_group(const Placement *placement, size_t count) {
  return (Cardinality){placement, count, .group_count = 1};
}

/* It borrows the ends. */
static Cardinality in_groups(const Placement *placement, const Ends *ends) {
  size_t count = ends->count > 0 ? ends->items[ends->count - 1] : 0;
  return (Cardinality){placement, count, .group_count = ends->count, .ends = ends->items};
}

static bool push_group(Ends *ends, size_t size, Error *error) {
  size_t end = (ends->count > 0 ? ends->items[ends->count - 1] : 0) + size;
  return list_push(ends, end, error);
}

/* Where the second of two counts comes from. */
typedef enum { FROM_VALUE, FROM_CALLER } Origin;

static bool conflict(const Placement *placement, const char *where, size_t known, size_t other,
                     Origin origin, Error *error) {
  if (origin == FROM_VALUE)
    error_set(error, HANSA_DATA_ERROR,
              "conflicting cardinalities: one value at %s has %zu members%s, and another has %zu",
              placement->name, known, where, other);
  else
    error_set(error, HANSA_DATA_ERROR,
              "conflicting cardinalities: %s has %zu members%s, but is given the cardinality %zu",
              placement->name, known, where, other);
  error->name = "conflict";
  return fail_hint(error, "%s",
                   origin == FROM_VALUE ? "give every such value one member for each participant"
                                        : "leave out a cardinality that the argument shows");
}

/* The placement outside them has been found to agree. */
static bool check_agrees(const Cardinality *known, const Cardinality *other, Origin origin,
                         Error *error) {
  const Placement *placement = known->placement;
  for (size_t i = 0; i < known->group_count; i++) {
    if (group_size(known, i) == group_size(other, i)) continue;
    Label where = {""};
    if (placement->rest != NULL)
      snprintf(where.text, sizeof where.text, " in %s %zu", placement->outer->name, i);
    return conflict(placement, where.text, group_size(known, i), group_size(other, i), origin,
                    error);
  }
  return true;
}

static bool push_copy(Cardinalities *cardinalities, Cardinality found, Error *error) {
  if (!list_push(cardinalities, found, error)) return false;
  if (found.ends == NULL) return true;
  size_t *ends = memory_allocate(found.group_count, sizeof *ends, error);
  cardinalities->items[cardinalities->count - 1].ends = ends;
  if (ends != NULL) memcpy(ends, found.ends, found.group_count * sizeof *ends);
  return ends != NULL;
}

static bool add(Cardinalities *cardinalities, Cardinality found, Origin origin, Error *error) {
  const Cardinality *known = cardinalities_find(cardinalities, found.placement);
  return known != NULL ? check_agrees(known, &found, origin, error)
                       : push_copy(cardinalities, found, error);
}

bool cardinalities_default_clients(Cardinalities *cardinalities, size_t count, Error *error) {
  return cardinalities_find(cardinalities, &placement_clients) != NULL ||
         push_copy(cardinalities, one_group(&placement_clients, count), error);
}

/* ---- What a value implies ---- */

static bool refuse_unlisted(const Type *type, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "a value of type %s must be a list", type_label(type).text);
  error->name = "not_a_list";
  return fail_hint(error, "give one member for each participant");
}

/* Adds the list to the groups of its level, and the lists in it to those of the next. */
static bool list_groups(const Value *value, const Type *type, Ends *levels, Error *error) {
  bool nested = type->placement->rest != NULL;
  if (value == NULL || value->kind != VALUE_FEDERATED || value->all_equal ||
      (nested && value->items == NULL && value->count > 0))
    return refuse_unlisted(type, error);
  for (size_t i = 0; nested && i < value->count; i++)
    if (!list_groups(value->items[i], type->item, levels + 1, error)) return false;
  return push_group(levels, value->count, error);
}

static size_t depth_of(const Placement *placement) {
  return placement->rest != NULL ? 1 + depth_of(placement->rest) : 1;
}

static bool add_levels(Cardinalities *cardinalities, const Placement *placement, const Ends *levels,
                       Error *error) {
  return (placement->rest == NULL || add_levels(cardinalities, placement->outer, levels, error)) &&
         add(cardinalities, in_groups(placement, &levels[depth_of(placement) - 1]), FROM_VALUE,
             error);
}

static bool infer_federated(const Value *value, const Type *type, Cardinalities *cardinalities,
                            Error *error) {
  if (type->all_equal) return true;
  if (value->kind != VALUE_FEDERATED) return refuse_unlisted(type, error);
  if (value->all_equal) return true;
  if (type->placement->rest == NULL)
    return add(cardinalities, one_group(type->placement, value->count), FROM_VALUE, error);
  Ends levels[MAX_PLACEMENT_DEPTH] = {0};
  bool ok = list_groups(value, type, levels, error) &&
            add_levels(cardinalities, type->placement, levels, error);
  for (size_t i = 0; i < COUNT_OF(levels); i++) memory_free(levels[i].items);
  return ok;
}

/* Each field is finished before it is merged, which decides which of two errors comes first. */
static bool infer_field(const Value *value, const Type *type, Cardinalities *cardinalities,
                        Error *error) {
  if (type->kind != TYPE_STRUCT) return cardinalities_infer(value, type, cardinalities, error);
  Cardinalities own = {0};
  bool ok = cardinalities_infer(value, type, &own, error);
  for (size_t i = 0; ok && i < own.count; i++)
    ok = add(cardinalities, own.items[i], FROM_VALUE, error);
  cardinalities_destroy(&own);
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

/* ---- What a caller gives ---- */

static bool refuse_too_many(const Placement *placement, Error *error) {
  error_set(error, HANSA_LIMIT_ERROR, "%s may be given at most %d participants in all",
            placement->name, MAX_GIVEN_PARTICIPANTS);
  error->name = "limit";
  return false;
}

/* Reads numbers with commas between them, and gives what follows. NULL is a failure. */
static const char *read_groups(const char *text, const Placement *placement, Ends *ends,
                               Error *error) {
  for (const char *at = text; *at >= '0' && *at <= '9';) {
    char *after;
    size_t size = strtoull(at, &after, 10);
    if (size > MAX_GIVEN_PARTICIPANTS - in_groups(placement, ends).count)
      return refuse_too_many(placement, error), NULL;
    if (!push_group(ends, size, error)) return NULL;
    text = after;
    if (*text != ',') break;
    at = text + 1 + strspn(text + 1, " ");
  }
  return text;
}

static bool refuse_given(const char *text, Error *error) {
  error_set(error, HANSA_USAGE_ERROR, "cannot read the cardinality '%s'", text);
  return fail_hint(error, "write HOSPITALS=3; for a placement inside another, write "
                          "HOSPITALS.DEVICES=4, or HOSPITALS.DEVICES=[2,3,1] if the groups differ");
}

static bool check_may_be_given(const Cardinalities *given, const Placement *placement,
                               Error *error) {
  if (!placement_is_custom(placement)) {
    error_set(error, HANSA_USAGE_ERROR, "%s is not a custom placement", placement->name);
    return fail_hint(error,
                     "the number of clients has an option of its own, and there is one server");
  }
  if (!placement_runs(placement)) {
    error_set(error, HANSA_USAGE_ERROR, "no program runs at '%s'", placement->name);
    return fail_hint(error, "%s", placement_name_rule);
  }
  return cardinalities_find(given, placement) == NULL ||
         fail(error, HANSA_USAGE_ERROR, "%s is given two cardinalities", placement->name);
}

bool cardinalities_parse(Types *types, const char *text, Cardinalities *given, Error *error) {
  const char *numbers = strchr(text, '=');
  if (numbers == NULL) return refuse_given(text, error);
  const Placement *placement = types_placement(types, text, (size_t)(numbers++ - text), error);
  if (placement == NULL || !check_may_be_given(given, placement, error)) return false;
  Ends ends = {0};
  bool listed = *numbers == '[', nested = placement->rest != NULL;
  const char *rest = read_groups(numbers + listed, placement, &ends, error);
  Cardinality found = in_groups(placement, &ends);
  if (!listed) found = (Cardinality){placement, found.count, .each = nested, .group_count = 1};
  bool ok = rest != NULL &&
            ((listed ? nested && strcmp(rest, "]") == 0 : ends.count == 1 && *rest == '\0') ||
             refuse_given(text, error)) &&
            push_copy(given, found, error);
  memory_free(ends.items);
  return ok;
}

static bool merge_each(Cardinalities *cardinalities, const Cardinality *given, size_t group_count,
                       Error *error) {
  if (given->count > 0 && group_count > MAX_GIVEN_PARTICIPANTS / given->count)
    return refuse_too_many(given->placement, error);
  Ends ends = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < group_count; i++) ok = push_group(&ends, given->count, error);
  ok = ok && add(cardinalities, in_groups(given->placement, &ends), FROM_CALLER, error);
  memory_free(ends.items);
  return ok;
}

static bool merge_one(Cardinalities *cardinalities, const Cardinality *other, Error *error) {
  const Placement *placement = other->placement;
  if (placement->rest == NULL) return add(cardinalities, *other, FROM_CALLER, error);
  /* A list of groups gives the size of the placement outside, if that is a single group. */
  const Cardinality *outer = cardinalities_find(cardinalities, placement->outer);
  if (outer == NULL && (other->each || placement->outer->rest != NULL)) return true;
  if (outer == NULL &&
      !push_copy(cardinalities, one_group(placement->outer, other->group_count), error))
    return false;
  if (other->each) return merge_each(cardinalities, other, outer->count, error);
  if (outer != NULL && outer->count != other->group_count)
    return conflict(placement->outer, "", outer->count, other->group_count, FROM_CALLER, error);
  return add(cardinalities, *other, FROM_CALLER, error);
}

bool cardinalities_merge(Cardinalities *cardinalities, const Cardinalities *others, Error *error) {
  for (size_t depth = 1; others != NULL && depth <= MAX_PLACEMENT_DEPTH; depth++)
    for (size_t i = 0; i < others->count; i++)
      if (depth_of(others->items[i].placement) == depth &&
          !merge_one(cardinalities, &others->items[i], error))
        return false;
  return true;
}

/* ---- Using them ---- */

bool cardinalities_levels(const Cardinalities *cardinalities, const Placement *placement,
                          PlacementLevels *levels, Error *error) {
  levels->count = 0;
  if (placement->rest != NULL &&
      !cardinalities_levels(cardinalities, placement->outer, levels, error))
    return false;
  const Cardinality *found = cardinalities_find(cardinalities, placement);
  if (found != NULL) {
    levels->items[levels->count++] = *found;
    return true;
  }
  error_set(error, HANSA_DATA_ERROR, "nothing says how many participants %s has", placement->name);
  return fail_hint(error,
                   "pass an argument with a member for each, or give the number, as in `hansa run "
                   "--cardinality %s=3` or in a context's `cardinalities`",
                   placement->name);
}

bool check_placements(const Type *type, Error *error) {
  if (type == NULL || !type_contains(type, TYPE_FEDERATED)) return true;
  for (size_t i = 0; i < type->count; i++)
    if (!check_placements(type->fields[i].type, error)) return false;
  if (type->kind != TYPE_FEDERATED || type->placement->outer != NULL ||
      (type_is_at(type, &placement_server) && type->all_equal))
    return true;
  error_set(error, HANSA_PROGRAM_ERROR, "no executor holds values of type %s",
            type_label(type).text);
  error->name = "placement";
  return fail_hint(error, "%s",
                   type->custom ? placement_name_rule : "there is one server, so write T@SERVER");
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
  cardinalities_destroy(&cardinalities);
  return ok;
}

bool check_client_count(const Value *value, const Type *type, size_t count, Error *error) {
  if (!type_contains(type, TYPE_FEDERATED)) return true;
  Cardinalities cardinalities = {0};
  bool ok = cardinalities_default_clients(&cardinalities, count, error) &&
            cardinalities_infer(value, type, &cardinalities, error);
  cardinalities_destroy(&cardinalities);
  return ok;
}

/* The member at every participant that is in one group of that level, or inside those. */
static Value *repeat(Value *member, const Type *type, const Cardinality *level, size_t group,
                     Error *error) {
  size_t count = group_size(level, group);
  if (!type->custom) return value_repeated(value_retain(member), count, error);
  Value *list = value_federated(type->placement, count, error);
  for (size_t i = 0; list != NULL && i < count; i++)
    list = value_fill(list, i,
                      type->placement->rest != NULL ? repeat(member, type->item, level + 1,
                                                             group_first(level, group) + i, error)
                                                    : value_retain(member));
  return list;
}

Value *cardinalities_spread(const Cardinalities *cardinalities, Value *value, const Type *type,
                            Error *error) {
  if (value == NULL || !type_contains(type, TYPE_FEDERATED)) return value;
  Value *spread = NULL;
  if (type->kind == TYPE_STRUCT) {
    spread = value_container(VALUE_STRUCT, type->count, error);
    for (size_t i = 0; spread != NULL && i < type->count; i++)
      spread = value_fill(spread, i,
                          cardinalities_spread(cardinalities, value_retain(value->items[i]),
                                               type->fields[i].type, error));
  } else if (type_varies(type) && type->placement->outer != NULL && value->all_equal) {
    PlacementLevels levels;
    if (cardinalities_levels(cardinalities, type->placement, &levels, error))
      spread = repeat(value->items[0], type, levels.items, 0, error);
  } else {
    return value;
  }
  value_release(value);
  return spread;
}

Value *value_spread(Value *value, const Type *type, size_t client_count, Error *error) {
  Cardinality clients = one_group(&placement_clients, client_count);
  return cardinalities_spread(&(Cardinalities){&clients, 1, 1}, value, type, error);
}
