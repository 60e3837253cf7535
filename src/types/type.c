#include "types/type.h"

#include <pthread.h>
#include <string.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "types/notation.h"

const Placement placement_clients = {"CLIENTS", "clients", false, &placement_server, NULL};
const Placement placement_server = {"SERVER", "server", true, NULL, NULL};
const char placement_name_rule[] =
    "name a placement in capitals, as HOSPITALS, or as HOSPITALS.DEVICES for one inside another; "
    "there may be 8 such names, of which none is SERVER and only the first may be CLIENTS";

bool placement_is_inside(const Placement *inner, const Placement *outer) {
  for (; inner != NULL && outer != NULL; inner = inner->outer)
    if (inner->outer == outer) return true;
  return false;
}

struct Types {
  pthread_mutex_t lock;
  Arena arena;
  Map types, placements;
};

Types *types_create(Error *error) {
  Types *types = memory_allocate(1, sizeof *types, error);
  if (types != NULL) pthread_mutex_init(&types->lock, NULL);
  return types;
}

void types_destroy(Types *types) {
  if (types == NULL) return;
  map_destroy(&types->types);
  map_destroy(&types->placements);
  arena_destroy(&types->arena);
  pthread_mutex_destroy(&types->lock);
  memory_free(types);
}

static const Placement *standard_placement(const char *name, size_t length) {
  const Placement *const standard[] = {&placement_clients, &placement_server};
  for (size_t i = 0; i < COUNT_OF(standard); i++)
    if (strlen(standard[i]->name) == length && memcmp(standard[i]->name, name, length) == 0)
      return standard[i];
  return NULL;
}

static bool follows_name_rule(const char *name) {
  for (size_t depth = 0; depth < MAX_PLACEMENT_DEPTH && *name >= 'A' && *name <= 'Z'; depth++) {
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    const Placement *standard = standard_placement(name, length);
    if (standard == &placement_server || (standard != NULL && depth > 0)) return false;
    if (name[length] != '.') return name[length] == '\0';
    name += length + 1;
  }
  return false;
}

/* The caller holds the lock. */
static const Placement *intern_placement(Types *types, const char *name, size_t length,
                                         Error *error) {
  const Placement *known = standard_placement(name, length);
  if (known == NULL) known = map_get_bytes(&types->placements, name, length);
  if (known != NULL) return known;
  Placement *placement = arena_allocate(&types->arena, 1, sizeof *placement, error);
  char *copy = arena_copy_text(&types->arena, name, length, error);
  if (placement == NULL || copy == NULL) return NULL;
  bool runs = follows_name_rule(copy);
  *placement = (Placement){copy, copy, .outer = runs ? &placement_server : NULL};
  const char *first_dot = strchr(copy, '.'), *last_dot = strrchr(copy, '.');
  if (runs && first_dot != NULL) {
    placement->outer = intern_placement(types, copy, (size_t)(last_dot - copy), error);
    if (placement->outer == NULL) return NULL;
    placement->rest = intern_placement(types, first_dot + 1, strlen(first_dot + 1), error);
    if (placement->rest == NULL) return NULL;
  }
  return map_put_bytes(&types->placements, copy, length, placement, error) ? placement : NULL;
}

const Placement *types_placement(Types *types, const char *name, size_t length, Error *error) {
  pthread_mutex_lock(&types->lock);
  const Placement *placement = intern_placement(types, name, length, error);
  pthread_mutex_unlock(&types->lock);
  return placement;
}

static void *refuse(Error *error, const char *rule, const Type *part) {
  error_set(error, HANSA_PROGRAM_ERROR, "%s, but found %s", rule, type_label(part).text);
  error->name = "type";
  return NULL;
}

/* Parts are interned already, so their addresses stand for them. */
static void write_key(const Type *type, Text *key) {
  const void *parts[] = {type->member, type->parameter, type->result, type->placement};
  const int words[] = {type->kind, type->all_equal, type->shape.dtype, type->shape.rank};
  text_add_bytes(key, parts, sizeof parts);
  text_add_bytes(key, words, sizeof words);
  if (type->shape.rank > 0)
    text_add_bytes(key, type->shape.dims, (size_t)type->shape.rank * sizeof(int64_t));
  for (size_t i = 0; i < type->count; i++) {
    const char *name = type->fields[i].name != NULL ? type->fields[i].name : "";
    text_add_bytes(key, &type->fields[i].type, sizeof(Type *));
    text_add_bytes(key, name, strlen(name) + 1);
  }
}

static void include_part(Type *type, const Type *part) {
  if (part == NULL) return;
  type->kinds |= part->kinds;
  type->dtypes |= part->dtypes;
  type->known &= part->known;
  type->custom |= part->custom;
  type->size += part->size;
  if (part->depth >= type->depth) type->depth = part->depth + 1;
}

static bool summarize(Type *type, Error *error) {
  bool tensor = type->kind == TYPE_TENSOR;
  type->kinds = 1U << type->kind;
  type->dtypes = tensor ? 1U << type->shape.dtype : 0;
  type->known = !tensor || shape_is_known(&type->shape);
  type->custom = type->placement != NULL && placement_is_custom(type->placement);
  type->depth = type->size = 1;
  type->leaf_count = type->kind != TYPE_STRUCT;
  include_part(type, type->member);
  include_part(type, type->parameter);
  include_part(type, type->result);
  for (size_t i = 0; i < type->count; i++) include_part(type, type->fields[i].type);
  if (type->depth <= MAX_TYPE_DEPTH && type->size <= MAX_TYPE_SIZE) return true;
  error_set(error, HANSA_LIMIT_ERROR, "a type may nest %d deep and have %d parts; this has more",
            MAX_TYPE_DEPTH, MAX_TYPE_SIZE);
  error->name = "limit";
  return fail_hint(error, "keep many values of one kind in a tensor or a sequence");
}

static bool own_name(Types *types, Map *seen, Field *field, Error *error) {
  size_t length = field->name != NULL ? strlen(field->name) : 0;
  if (length == 0) {
    field->name = NULL;
    return true;
  }
  if (!text_is_utf8(field->name, length)) {
    error_set(error, HANSA_PROGRAM_ERROR, "the name of a struct's field is not UTF-8");
    error->name = "type";
    return false;
  }
  if (map_get_bytes(seen, field->name, length) != NULL) {
    error_set(error, HANSA_PROGRAM_ERROR, "a struct has two fields named '%s'", field->name);
    error->name = "type";
    return fail_hint(error, "rename one of them");
  }
  field->name = arena_copy_text(&types->arena, field->name, length, error);
  return field->name != NULL && map_put_bytes(seen, field->name, length, field, error);
}

static bool own_fields(Types *types, Type *type, Error *error) {
  Field *fields = arena_copy(&types->arena, type->fields, type->count, sizeof *fields, error);
  Map seen = {0};
  bool ok = fields != NULL;
  for (size_t i = 0; ok && i < type->count; i++) {
    fields[i].first_leaf = type->leaf_count;
    type->leaf_count += fields[i].type->leaf_count;
    ok = own_name(types, &seen, &fields[i], error);
  }
  map_destroy(&seen);
  type->fields = fields;
  return ok;
}

static const Type *add_type(Types *types, Type draft, const char *key, size_t length,
                            Error *error) {
  if (!summarize(&draft, error) || !own_fields(types, &draft, error)) return NULL;
  Type *type = arena_copy(&types->arena, &draft, 1, sizeof draft, error);
  char *kept = arena_copy_text(&types->arena, key, length, error);
  bool ok = type != NULL && kept != NULL && map_put_bytes(&types->types, kept, length, type, error);
  return ok ? type : NULL;
}

static const Type *intern(Types *types, Type draft, Error *error) {
  Text text = {0};
  write_key(&draft, &text);
  size_t length = text.count;
  char *key = text_finish(&text, error);
  if (key == NULL) return NULL;
  pthread_mutex_lock(&types->lock);
  const Type *type = map_get_bytes(&types->types, key, length);
  static _Atomic uint64_t serials;
  if (type == NULL) draft.serial = ++serials;
  if (type == NULL) type = add_type(types, draft, key, length, error);
  pthread_mutex_unlock(&types->lock);
  memory_free(key);
  return type;
}

const Type *type_tensor(Types *types, const Shape *shape, Error *error) {
  if (!shape_check(shape, error)) return NULL;
  Type draft = {.kind = TYPE_TENSOR, .shape = {.dtype = shape->dtype, .rank = shape->rank}};
  for (int axis = 0; axis < shape->rank; axis++) draft.shape.dims[axis] = shape->dims[axis];
  return intern(types, draft, error);
}

const Type *type_scalar(Types *types, DType dtype, Error *error) {
  return type_tensor(types, &(Shape){.dtype = dtype}, error);
}

const Type *type_struct(Types *types, const Field *fields, size_t count, Error *error) {
  for (size_t i = 0; i < count; i++)
    if (fields[i].type == NULL) return NULL;
  return intern(types, (Type){.kind = TYPE_STRUCT, .count = count, .fields = fields}, error);
}

const Type *type_pair(Types *types, const Type *first, const Type *second, Error *error) {
  return type_struct(types, (Field[]){{.type = first}, {.type = second}}, 2, error);
}

static bool is_data(const Type *type) {
  return !type_contains(type, TYPE_FEDERATED) && !type_contains(type, TYPE_FUNCTION);
}

const Type *type_sequence(Types *types, const Type *element, Error *error) {
  if (element == NULL) return NULL;
  if (!is_data(element) || type_contains(element, TYPE_SEQUENCE))
    return refuse(error, "a sequence cannot hold placed values, functions or sequences", element);
  return intern(types, (Type){.kind = TYPE_SEQUENCE, .member = element, .item = element}, error);
}

const Type *type_function(Types *types, const Type *parameter, const Type *result, Error *error) {
  if (result == NULL) return NULL;
  return intern(types, (Type){.kind = TYPE_FUNCTION, .parameter = parameter, .result = result},
                error);
}

const Type *type_federated(Types *types, const Type *member, const Placement *placement,
                           bool all_equal, Error *error) {
  if (member == NULL || placement == NULL) return NULL;
  if (!is_data(member))
    return refuse(error, "a placed value cannot hold placed values or functions", member);
  Type draft = {
      .kind = TYPE_FEDERATED, .member = member, .placement = placement, .all_equal = all_equal};
  draft.item = all_equal || placement->rest == NULL
                   ? member
                   : type_federated(types, member, placement->rest, false, error);
  return draft.item != NULL ? intern(types, draft, error) : NULL;
}

const Type *type_placement(Types *types, Error *error) {
  return intern(types, (Type){.kind = TYPE_PLACEMENT}, error);
}

static bool fields_accept(const Type *target, const Type *source) {
  if (target->count != source->count) return false;
  for (size_t i = 0; i < target->count; i++) {
    const Field *wanted = &target->fields[i], *given = &source->fields[i];
    if (given->name != NULL && (wanted->name == NULL || strcmp(wanted->name, given->name) != 0))
      return false;
    if (!type_accepts(wanted->type, given->type)) return false;
  }
  return true;
}

bool type_accepts(const Type *target, const Type *source) {
  if (target == source) return true;
  if (target == NULL || source == NULL || target->kind != source->kind) return false;
  switch (target->kind) {
  case TYPE_TENSOR: return shape_accepts(&target->shape, &source->shape);
  case TYPE_STRUCT: return fields_accept(target, source);
  case TYPE_SEQUENCE: return type_accepts(target->member, source->member);
  case TYPE_FUNCTION:
    return type_accepts(source->parameter, target->parameter) &&
           type_accepts(target->result, source->result);
  case TYPE_FEDERATED:
    return target->placement == source->placement && (source->all_equal || !target->all_equal) &&
           type_accepts(target->member, source->member);
  case TYPE_PLACEMENT: break;
  }
  return true;
}

size_t type_find_field(const Type *type, const char *name) {
  for (size_t i = 0; i < type->count; i++)
    if (type->fields[i].name != NULL && strcmp(type->fields[i].name, name) == 0) return i;
  return type->count;
}

void type_leaves(const Type *type, const Type **leaves) {
  if (type->kind != TYPE_STRUCT) *leaves = type;
  for (size_t i = 0; i < type->count; i++)
    type_leaves(type->fields[i].type, leaves + type->fields[i].first_leaf);
}

const Type *type_leaf(const Type *type, size_t index) {
  while (type->kind == TYPE_STRUCT) {
    /* The last field that starts at or before the leaf; empty fields before it start there too. */
    size_t low = 0, high = type->count;
    while (high - low > 1) {
      size_t middle = low + (high - low) / 2;
      *(type->fields[middle].first_leaf <= index ? &low : &high) = middle;
    }
    index -= type->fields[low].first_leaf;
    type = type->fields[low].type;
  }
  return type;
}

bool type_holds_placement(const Type *type, const Placement *placement) {
  if (type == NULL || !type_contains(type, TYPE_FEDERATED)) return false;
  for (size_t i = 0; i < type->count; i++)
    if (type_holds_placement(type->fields[i].type, placement)) return true;
  return type_is_at(type, placement) ||
         (placement != &placement_server && placement_is_inside(type->placement, placement)) ||
         type_holds_placement(type->parameter, placement) ||
         type_holds_placement(type->result, placement);
}
