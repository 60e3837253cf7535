/* Hands out stretches of a plan's memory, as offsets, while the plan is laid out. */
#ifndef HANSA_RUNTIME_PLAN_BLOCKS_H
#define HANSA_RUNTIME_PLAN_BLOCKS_H

#include "base/list.h"

typedef struct {
  size_t offset, byte_count;
} Extent;

/* Start from {0}, and end with memory_free(holes.items). */
typedef struct {
  LIST(Extent) holes; /* the last was freed last, and no two touch */
  size_t byte_count;  /* the most that has been needed; SIZE_MAX if that overflows */
} Blocks;

/* Takes the start of the smallest hole that fits, or else grows the memory. */
size_t blocks_take(Blocks *blocks, size_t byte_count);
bool blocks_free(Blocks *blocks, Extent block, Error *error);

#endif
