/* Memory for many small objects that are freed together. */
#ifndef HANSA_BASE_ARENA_H
#define HANSA_BASE_ARENA_H

#include "base/error.h"

/* Start from {0}. Not thread-safe. */
typedef struct {
  struct ArenaBlock *blocks;
  struct ArenaCleanup *cleanups;
  size_t byte_count; /* handed out so far */
} Arena;

/* Zeroed, and aligned for any type. */
void *arena_allocate(Arena *arena, size_t count, size_t size, Error *error);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size, Error *error);
char *arena_copy_text(Arena *arena, const char *text, size_t length, Error *error);
/* Calls release(object) when the arena is destroyed, or at once if this fails. */
bool arena_adopt(Arena *arena, void (*release)(void *), void *object, Error *error);
/* The same for memory that memory_free frees, which it gives back. NULL gives NULL. */
void *arena_take(Arena *arena, void *memory, Error *error);
void arena_destroy(Arena *arena);

#endif
