#include "ir/parameter.h"

#include <stdio.h>
#include <string.h>

#include "ir/walk.h"

void parameter_hash_begin(Hash *hash, const Shape *shape) {
  hash_begin(hash);
  hash_add_text(hash, dtype_name(shape->dtype));
  hash_add_count(hash, (uint64_t)shape->rank);
  for (int axis = 0; axis < shape->rank; axis++) hash_add_count(hash, (uint64_t)shape->dims[axis]);
}

Digest parameter_digest(const Value *tensor) {
  Shape shape = value_shape(tensor);
  Hash hash;
  parameter_hash_begin(&hash, &shape);
  hash_add(&hash, tensor->data, shape_bytes(&shape));
  return hash_finish(&hash);
}

const char *parameter_key(const char *name, const Digest *digest, Arena *arena, Error *error) {
  size_t size = strlen(name) + 1 + sizeof digest->text;
  char *key = arena_allocate(arena, size, 1, error);
  if (key != NULL) snprintf(key, size, "%s#%s", name, digest->text);
  return key;
}

bool parameter_set_add(ParameterSet *set, const FrozenTensor *frozen, Error *error) {
  const char *key = parameter_key(frozen->name, &frozen->digest, &set->arena, error);
  if (key == NULL) return false;
  return map_get_bytes(&set->keys, key, strlen(key)) != NULL ||
         (map_put_bytes(&set->keys, key, strlen(key), (void *)frozen, error) &&
          list_push(&set->list, frozen, error));
}

static bool add_use(void *set, const FrozenTensor *frozen, Error *error) {
  return parameter_set_add(set, frozen, error);
}

bool parameter_set_add_used(ParameterSet *set, const Node *node, Error *error) {
  return node_visit_parameters(node, add_use, set, error);
}

bool parameter_set_check(const ParameterSet *set, Error *error) {
  for (size_t i = 0; i < set->list.count; i++) {
    const FrozenTensor *frozen = set->list.items[i];
    if (strcmp(parameter_digest(frozen->tensor).text, frozen->digest.text) == 0) continue;
    Shape shape = value_shape(frozen->tensor);
    error_set(error, HANSA_DATA_ERROR,
              "the parameter '%s', of type %s, has changed since the program took it", frozen->name,
              shape_label(&shape).text);
    return fail_hint(error, "Hansa reads it in place: leave it as it is, or give Hansa a copy");
  }
  return true;
}

void parameter_set_destroy(ParameterSet *set) {
  memory_free((void *)set->list.items);
  map_destroy(&set->keys);
  arena_destroy(&set->arena);
}

static bool is_parameter(const Node *node) { return node->kind == NODE_PARAMETER; }

bool node_has_parameters(const Node *node) { return node_search(node, is_parameter) != NULL; }
