#include "allocator.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>

#include "base/arena.h"

FaultPlan fault_plan;
bool worth_failing[MAX_CALLS];

/* Whether these callers have not led to an allocation before. */
static bool is_new_path(void) {
  enum { OWN_FRAMES = 2, MOST_FRAMES = 64, HASH_BITS = 24 };
  static atomic_bool seen[1 << HASH_BITS];
  void *frames[MOST_FRAMES];
  int count = backtrace(frames, (OWN_FRAMES + fault_plan.depth) % MOST_FRAMES);
  uint64_t hash = 0;
  while (count > 0) hash = (hash + (uintptr_t)frames[--count]) * UINT64_C(0x9E3779B97F4A7C15);
  return !atomic_exchange(&seen[hash >> (64 - HASH_BITS)], true);
}

static bool fails(void) {
  size_t call = ++fault_plan.calls, at = fault_plan.fail_at;
  if (at == 0 && call < MAX_CALLS) worth_failing[call] = fault_plan.depth == 0 || is_new_path();
  return at > 0 && (fault_plan.persistent ? call >= at : call == at);
}

/* Hansa also frees what other libraries allocate, so a count alone would not do. */
static void *blocks[1 << 20];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *remember(void *block) {
  pthread_mutex_lock(&lock);
  blocks[fault_plan.live_blocks++] = block;
  pthread_mutex_unlock(&lock);
  return block;
}

static void *forget(void *block) {
  pthread_mutex_lock(&lock);
  size_t place = block != NULL ? fault_plan.live_blocks : 0;
  while (place > 0 && blocks[place - 1] != block) place--;
  if (place > 0) blocks[place - 1] = blocks[--fault_plan.live_blocks];
  pthread_mutex_unlock(&lock);
  return block;
}

/* Any piece of an arena could be the one that needs a new block. */
static bool piece_fails(Error *error) {
  return fails() && !fail(error, HANSA_NO_MEMORY, "out of memory");
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names. */
#define WRAP(Result, name, ...)                                                                    \
  Result __real_##name(__VA_ARGS__);                                                               \
  Result __wrap_##name(__VA_ARGS__)

WRAP(void *, calloc, size_t count, size_t size) {
  return fails() ? NULL : remember(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size) {
  return fails() ? NULL : remember(__real_realloc(forget(block), size));
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size) {
  int status = fails() ? ENOMEM : __real_posix_memalign(block, alignment, size);
  if (status == 0) remember(*block);
  return status;
}

WRAP(void, free, void *block) { __real_free(forget(block)); }

WRAP(void *, arena_allocate, Arena *arena, size_t count, size_t size, Error *error) {
  return piece_fails(error) ? NULL : __real_arena_allocate(arena, count, size, error);
}

WRAP(void *, arena_copy, Arena *arena, const void *items, size_t count, size_t size, Error *error) {
  return piece_fails(error) ? NULL : __real_arena_copy(arena, items, count, size, error);
}

WRAP(char *, arena_copy_text, Arena *arena, const char *text, size_t length, Error *error) {
  return piece_fails(error) ? NULL : __real_arena_copy_text(arena, text, length, error);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
