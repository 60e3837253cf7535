#include "values/members.h"

#include "values/sequence.h"

typedef struct {
  Value *whole;
  size_t first;
} Slice;

static Value *load_sliced(void *state, size_t index, Error *error) {
  const Slice *slice = state;
  return value_member(slice->whole, slice->first + index, error);
}

static void destroy_slice(void *state) {
  value_release(((Slice *)state)->whole);
  memory_free(state);
}

typedef struct {
  Value *parts;
  size_t ends[]; /* of each part, in the whole */
} Join;

static size_t part_of(const Join *join, size_t index) {
  size_t low = 0, high = join->parts->count - 1;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (index < join->ends[middle])
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static Value *load_joined(void *state, size_t index, Error *error) {
  const Join *join = state;
  size_t part = part_of(join, index);
  const Value *members = join->parts->items[part];
  return value_member(members, index - (join->ends[part] - members->count), error);
}

static void destroy_join(void *state) {
  value_release(((Join *)state)->parts);
  memory_free(state);
}

static const Backing sliced = {.load = load_sliced, .destroy = destroy_slice};
static const Backing joined = {.load = load_joined, .destroy = destroy_join};

Value *members_slice(Value *federated, size_t first, size_t count, Error *error) {
  if (federated->all_equal) return value_retain(federated);
  if (federated->backing == &sliced) {
    const Slice *outer = federated->state;
    return members_slice(outer->whole, outer->first + first, count, error);
  }
  if (federated->backing == &joined && count > 0) {
    const Join *join = federated->state;
    size_t part = part_of(join, first);
    Value *members = join->parts->items[part];
    if (first + count <= join->ends[part])
      return members_slice(members, first - (join->ends[part] - members->count), count, error);
  }
  if (count == federated->count) return value_retain(federated);
  Slice *slice = memory_allocate(1, sizeof *slice, error);
  if (slice == NULL) return NULL;
  *slice = (Slice){value_retain(federated), first};
  return value_backed(VALUE_FEDERATED, count, &sliced, slice, error);
}

static Slice whole_of(const Value *value) {
  return value->backing == &sliced ? *(const Slice *)value->state : (Slice){(Value *)value, 0};
}

bool members_are_described(const Value *value) {
  const Backing *backing = whole_of(value).whole->backing;
  return backing != NULL && backing->describe != NULL;
}

char *members_describe(const Value *federated, size_t *length, Error *error) {
  Slice slice = whole_of(federated);
  return slice.whole->backing->describe(slice.whole->state, slice.first, federated->count, length,
                                        error);
}

Value *members_join(Value *parts, Error *error) {
  if (parts == NULL) return NULL;
  Join *join = memory_allocate(1, sizeof *join + parts->count * sizeof(size_t), error);
  if (join == NULL) {
    value_release(parts);
    return NULL;
  }
  join->parts = parts;
  size_t count = 0;
  for (size_t i = 0; i < parts->count; i++) join->ends[i] = count += parts->items[i]->count;
  return value_backed(VALUE_FEDERATED, count, &joined, join, error);
}

static Value *list_items(Value *value, const Type *type, Error *error) {
  Value *listed = value_container(value->kind, value->count, error);
  if (listed == NULL) return NULL;
  listed->placement = value->placement;
  listed->all_equal = value->all_equal;
  for (size_t i = 0; listed != NULL && i < value->count; i++) {
    bool field = type->kind == TYPE_STRUCT;
    Value *item = field ? value_retain(value->items[i]) : value_member(value, i, error);
    listed =
        value_fill(listed, i, value_listed(item, field ? type->fields[i].type : type->item, error));
  }
  return listed;
}

Value *value_listed(Value *value, const Type *type, Error *error) {
  if (value == NULL || !(type_contains(type, TYPE_FEDERATED) || type_contains(type, TYPE_SEQUENCE)))
    return value;
  if (iterable_source(value) != NULL) return value;
  Value *listed = type->kind == TYPE_SEQUENCE ? sequence_listed(value, type->member, error)
                                              : list_items(value, type, error);
  value_release(value);
  return listed;
}
