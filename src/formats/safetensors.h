/* Named tensors in the safetensors format: a length, a JSON header, and little-endian data. */
#ifndef HANSA_FORMATS_SAFETENSORS_H
#define HANSA_FORMATS_SAFETENSORS_H

#include "base/arena.h"
#include "types/shape.h"

typedef struct {
  const char *name;
  Shape shape;       /* known; any dtype but str and complex128 */
  const void *bytes; /* shape_bytes(&shape) of them, row-major */
} NamedTensor;

typedef struct {
  const char *key, *value;
} Metadatum;

typedef struct {
  const NamedTensor *tensors;
  size_t tensor_count;
  const Metadatum *metadata;
  size_t metadata_count;
} Safetensors;

/* The bytes of a file, for memory_free. Names are UTF-8, and must differ. */
void *safetensors_encode(const Safetensors *contents, size_t *length, Error *error);
/* The same into a file, which is replaced atomically. The tensors are not copied in memory. */
bool safetensors_write(const char *path, const Safetensors *contents, Error *error);

/* Checks everything that the header claims. The results are copies that live in the arena, aligned
   for their dtypes and in the order of the header. */
bool safetensors_decode(const void *bytes, size_t length, Arena *arena, Safetensors *contents,
                        Error *error);
bool safetensors_read(const char *path, Arena *arena, Safetensors *contents, Error *error);
/* The same checks, but the tensors point into the given bytes, and may not be aligned. */
bool safetensors_view(const void *bytes, size_t length, Arena *arena, Safetensors *contents,
                      Error *error);

/* NULL if there is none of that name. */
const NamedTensor *safetensors_find(const Safetensors *contents, const char *name);
const char *safetensors_metadata(const Safetensors *contents, const char *key);

#endif
