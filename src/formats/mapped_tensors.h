/* Maps a safetensors file, so that its tensors can be used as parameters without being copied. */
#ifndef HANSA_FORMATS_MAPPED_TENSORS_H
#define HANSA_FORMATS_MAPPED_TENSORS_H

#include "formats/safetensors.h"
#include "ir/computation.h"

/* It belongs to the arena that opened it. The mapping lasts until its tensors have gone too. */
typedef struct {
  Unit *mapping;
  Safetensors contents;
} MappedTensors;

/* Refuses a file that is damaged or cut short. */
const MappedTensors *mapped_tensors_open(const char *path, Arena *arena, Error *error);

/* These take one of the file's own tensors. */

/* Its digest as a parameter. The bytes do not stay in memory. */
Digest mapped_tensor_digest(const NamedTensor *tensor);
/* It uses the file's bytes in place, unless they are not aligned for the dtype. */
Value *mapped_tensor_value(const MappedTensors *file, const NamedTensor *tensor, Error *error);

#endif
