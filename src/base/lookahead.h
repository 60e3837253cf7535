/* Memory that a thread will read soon. Whoever knows of it says so, and kernels then ask for it a
 * line at a time as they work: asking for it all at once would stall them as reading it does. These
 * are only hints, which are never read through, so they may go stale. */
#ifndef HANSA_BASE_LOOKAHEAD_H
#define HANSA_BASE_LOOKAHEAD_H

#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64, MAX_STRETCHES = 128 };

typedef struct {
  uintptr_t at, end;
} Stretch;

typedef struct {
  Stretch now;
  size_t next, count;
  Stretch later[MAX_STRETCHES];
} Lookahead;

/* The calling thread's. */
Lookahead *lookahead(void);

static inline void lookahead_clear(Lookahead *ahead) {
  ahead->now.end = 0;
  ahead->next = ahead->count = 0;
}

static inline void lookahead_add(Lookahead *ahead, const void *start, size_t byte_count) {
  uintptr_t at = (uintptr_t)start;
  if (ahead->count < MAX_STRETCHES)
    ahead->later[ahead->count++] = (Stretch){at - at % CACHE_LINE, at + byte_count};
}

/* Asks for up to that many more lines, of one stretch, and gives how many. */
static inline size_t lookahead_fetch(Lookahead *ahead, size_t line_count) {
  if (ahead->now.at >= ahead->now.end) {
    if (ahead->next == ahead->count) return 0;
    ahead->now = ahead->later[ahead->next++];
  }
  uintptr_t at = ahead->now.at, end = ahead->now.end;
  for (; line_count > 0 && at < end; line_count--, at += CACHE_LINE)
    __builtin_prefetch((const void *)at, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
  line_count = (at - ahead->now.at) / CACHE_LINE;
  ahead->now.at = at;
  return line_count;
}

/* The same, but it goes on into the next stretches. */
static inline void lookahead_fetch_across(Lookahead *ahead, size_t line_count) {
  while (line_count > 0 && (ahead->now.at < ahead->now.end || ahead->next < ahead->count))
    line_count -= lookahead_fetch(ahead, line_count);
}

#endif
