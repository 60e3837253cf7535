#include "formats/mapped_tensors.h"

#include <string.h>

#include "base/mapping.h"
#include "base/shared.h"
#include "ir/parameter.h"

/* How much of a file is in memory at a time while it is only hashed or copied. */
enum { STRETCH_BYTES = 4 * 1024 * 1024 };

static void release_mapping(void *mapping) { unit_release(mapping); }

const MappedTensors *mapped_tensors_open(const char *path, Arena *arena, Error *error) {
  MappedTensors *file = arena_allocate(arena, 1, sizeof *file, error);
  if (file == NULL || (file->mapping = unit_create(error)) == NULL ||
      !arena_adopt(arena, release_mapping, file->mapping, error))
    return NULL;
  size_t length = 0;
  const char *bytes =
      mapping_create(path, MAPPED_WEIGHTS, SIZE_MAX, &file->mapping->arena, &length, error);
  if (bytes == NULL) return NULL;
  if (safetensors_view(bytes, length, &file->mapping->arena, &file->contents, error)) return file;
  if (error->status == HANSA_DATA_ERROR)
    error_set_hint(error, "restore the file, or write it again");
  error_add_note(error, "while reading '%s'", path);
  return NULL;
}

static size_t next_stretch(const NamedTensor *tensor, size_t done) {
  size_t left = shape_bytes(&tensor->shape) - done;
  return left < STRETCH_BYTES ? left : STRETCH_BYTES;
}

Digest mapped_tensor_digest(const NamedTensor *tensor) {
  const char *bytes = tensor->bytes;
  Hash hash;
  parameter_hash_begin(&hash, &tensor->shape);
  for (size_t done = 0, count; (count = next_stretch(tensor, done)) > 0; done += count) {
    hash_add(&hash, bytes + done, count);
    mapping_evict(bytes + done, count);
  }
  return hash_finish(&hash);
}

static Value *copy_tensor(const NamedTensor *tensor, Error *error) {
  const char *bytes = tensor->bytes;
  Value *copy = value_tensor(&tensor->shape, error);
  for (size_t done = 0, count; copy != NULL && (count = next_stretch(tensor, done)) > 0;
       done += count) {
    memcpy((char *)copy->data + done, bytes + done, count);
    mapping_evict(bytes + done, count);
  }
  return copy;
}

Value *mapped_tensor_value(const MappedTensors *file, const NamedTensor *tensor, Error *error) {
  static const Backing backing = {.destroy = release_mapping};
  const Shape *shape = &tensor->shape;
  if ((uintptr_t)tensor->bytes % dtype_size(shape->dtype) != 0) return copy_tensor(tensor, error);
  shared_retain(&file->mapping->references);
  Value *value = value_backed(VALUE_TENSOR, shape_elements(shape), &backing, file->mapping, error);
  if (value == NULL) return NULL;
  value->dtype = shape->dtype;
  value->rank = shape->rank;
  value->dims = shape->dims;
  value->data = (void *)tensor->bytes;
  return value;
}
