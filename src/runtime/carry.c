#include "base/threads/sharing.h"
#include "runtime/routine.h"

bool carry_create(Carry *carry, const Type *type, Error *error) {
  carry->leaf_types = memory_allocate(type->leaf_count, sizeof(Type *), error);
  carry->leaves = memory_allocate(type->leaf_count, sizeof(View), error);
  if (carry->leaf_types == NULL || carry->leaves == NULL) return false;
  carry->type = type;
  type_leaves(type, carry->leaf_types);
  size_t byte_count = 0;
  for (size_t i = 0; i < type->leaf_count && byte_count < SIZE_MAX / 2; i++)
    if (type_is_fixed(carry->leaf_types[i]))
      byte_count += memory_round_up(shape_bytes(&carry->leaf_types[i]->shape));
  char *next = carry->bytes = memory_allocate_aligned(byte_count, 1, error);
  for (size_t i = 0; next != NULL && i < type->leaf_count; i++) {
    const Shape *shape = &carry->leaf_types[i]->shape;
    if (!type_is_fixed(carry->leaf_types[i])) continue;
    carry->leaves[i] = (View){next, shape->dims, shape->rank, NULL};
    next += memory_round_up(shape_bytes(shape));
  }
  return next != NULL;
}

void carry_destroy(Carry *carry) {
  for (size_t i = 0; carry->type != NULL && i < carry->type->leaf_count; i++)
    value_release(carry->leaves[i].value);
  memory_free((void *)carry->leaf_types);
  memory_free(carry->leaves);
  memory_free(carry->bytes);
  *carry = (Carry){0};
}

bool carry_load(Carry *carry, const View *leaves, Error *error) {
  for (size_t i = 0; i < carry->type->leaf_count; i++) {
    const Shape *shape = &carry->leaf_types[i]->shape;
    if (type_is_fixed(carry->leaf_types[i])) {
      shared_copy(carry->leaves[i].data, leaves[i].data, shape_bytes(shape));
      continue;
    }
    Value *value = view_value(&leaves[i], shape->dtype, error);
    if (value == NULL) return false;
    value_release(carry->leaves[i].value);
    carry->leaves[i] = view_of(value);
  }
  return true;
}

Value *carry_value(const Carry *carry, Error *error) {
  return value_from_views(carry->type, carry->leaves, error);
}
