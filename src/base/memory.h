/* Every allocation of ours passes through here. Sizes are checked for overflow. */
#ifndef HANSA_BASE_MEMORY_H
#define HANSA_BASE_MEMORY_H

#include "base/error.h"

enum { MEMORY_ALIGNMENT = 64, MEMORY_HUGE_BYTES = 4 * 1024 * 1024 };

/* Zeroed. A count of 0 still gives a block. */
void *memory_allocate(size_t count, size_t size, Error *error);
/* Not zeroed, and aligned to MEMORY_ALIGNMENT. From MEMORY_HUGE_BYTES, it has huge pages. */
void *memory_allocate_aligned(size_t count, size_t size, Error *error);
/* On failure the old block stays valid. Added bytes are not zeroed. */
void *memory_resize(void *block, size_t count, size_t size, Error *error);
char *memory_copy_text(const char *text, size_t length, Error *error);
void memory_free(void *block);

static inline size_t memory_round_up(size_t byte_count) {
  return (byte_count + MEMORY_ALIGNMENT - 1) & ~(size_t)(MEMORY_ALIGNMENT - 1);
}

/* Aligned working space that only grows. Start from {0}, and end with memory_free(bytes). */
typedef struct {
  char *bytes;
  size_t capacity;
} Scratch;

/* Growing loses the contents. */
bool scratch_reserve(Scratch *scratch, size_t byte_count, Error *error);

#endif
