#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 * 1024 * 1024 };

static void *refuse(size_t count, size_t size, Error *error) {
  error_set(error, HANSA_NO_MEMORY, "out of memory while asking for %.0f bytes",
            (double)count * (double)size);
  error_set_hint(error, "use a smaller model, batch or data set, or fewer threads");
  return NULL;
}

/* The size to ask for, which is never 0 unless it overflows. */
static size_t request_size(size_t count, size_t size) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX / 2) return 0;
  return total > 0 ? total : 1;
}

void *memory_resize(void *block, size_t count, size_t size, Error *error) {
  size_t total = request_size(count, size);
  void *resized = total > 0 ? realloc(block, total) : NULL;
  return resized != NULL ? resized : refuse(count, size, error);
}

void *memory_allocate(size_t count, size_t size, Error *error) {
  size_t total = request_size(count, size);
  void *block = total > 0 ? calloc(1, total) : NULL;
  return block != NULL ? block : refuse(count, size, error);
}

void *memory_allocate_aligned(size_t count, size_t size, Error *error) {
  size_t total = request_size(count, size);
  /* Huge pages spare large arrays most of their page faults and TLB misses. */
  bool huge = total >= MEMORY_HUGE_BYTES;
  void *block = NULL;
  if (total == 0 || posix_memalign(&block, huge ? HUGE_PAGE_BYTES : MEMORY_ALIGNMENT, total) != 0)
    return refuse(count, size, error);
#ifdef MADV_HUGEPAGE
  if (huge) madvise(block, total, MADV_HUGEPAGE);
#endif
  return block;
}

char *memory_copy_text(const char *text, size_t length, Error *error) {
  char *copy = memory_allocate(length + 1, 1, error);
  if (copy != NULL && length > 0) memcpy(copy, text, length);
  return copy;
}

void memory_free(void *block) { free(block); }

bool scratch_reserve(Scratch *scratch, size_t byte_count, Error *error) {
  if (scratch->bytes != NULL && byte_count <= scratch->capacity) return true;
  char *bytes = memory_allocate_aligned(byte_count, 1, error);
  if (bytes == NULL) return false;
  memory_free(scratch->bytes);
  *scratch = (Scratch){bytes, byte_count};
  return true;
}
