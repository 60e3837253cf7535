#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

enum { SMALLEST_BLOCK_BYTES = 2048, LARGEST_BLOCK_BYTES = 256 * 1024 };

typedef struct ArenaBlock {
  struct ArenaBlock *next;
  size_t used, capacity;
  alignas(max_align_t) char bytes[];
} ArenaBlock;

typedef struct ArenaCleanup {
  struct ArenaCleanup *next;
  void (*release)(void *);
  void *object;
} ArenaCleanup;

static ArenaBlock *add_block(Arena *arena, size_t byte_count, Error *error) {
  size_t capacity = SMALLEST_BLOCK_BYTES + arena->byte_count / 2;
  if (capacity > LARGEST_BLOCK_BYTES) capacity = LARGEST_BLOCK_BYTES;
  if (capacity < byte_count) capacity = byte_count;
  ArenaBlock *block = memory_allocate(1, sizeof *block + capacity, error);
  if (block == NULL) return NULL;
  block->next = arena->blocks;
  block->capacity = capacity;
  arena->blocks = block;
  return block;
}

void *arena_allocate(Arena *arena, size_t count, size_t size, Error *error) {
  size_t total;
  /* An overflowing size becomes one that the allocator refuses. */
  if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX) total = PTRDIFF_MAX;
  total = (total + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  ArenaBlock *block = arena->blocks;
  if (block == NULL || block->capacity - block->used < total)
    block = add_block(arena, total, error);
  if (block == NULL) return NULL;
  block->used += total;
  arena->byte_count += total;
  return block->bytes + block->used - total;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size, Error *error) {
  void *copy = arena_allocate(arena, count, size, error);
  if (copy != NULL && count > 0) memcpy(copy, items, count * size);
  return copy;
}

char *arena_copy_text(Arena *arena, const char *text, size_t length, Error *error) {
  char *copy = arena_allocate(arena, length + 1, 1, error);
  if (copy != NULL && length > 0) memcpy(copy, text, length);
  return copy;
}

bool arena_adopt(Arena *arena, void (*release)(void *), void *object, Error *error) {
  ArenaCleanup *cleanup = arena_allocate(arena, 1, sizeof *cleanup, error);
  if (cleanup == NULL) {
    release(object);
    return false;
  }
  *cleanup = (ArenaCleanup){arena->cleanups, release, object};
  arena->cleanups = cleanup;
  return true;
}

void *arena_take(Arena *arena, void *memory, Error *error) {
  return memory != NULL && arena_adopt(arena, memory_free, memory, error) ? memory : NULL;
}

void arena_destroy(Arena *arena) {
  for (ArenaCleanup *cleanup = arena->cleanups; cleanup != NULL; cleanup = cleanup->next)
    cleanup->release(cleanup->object);
  while (arena->blocks != NULL) {
    ArenaBlock *next = arena->blocks->next;
    memory_free(arena->blocks);
    arena->blocks = next;
  }
  *arena = (Arena){0};
}
