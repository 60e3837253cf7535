#include "runtime/spares.h"

#include <pthread.h>

/* An idle block begins with this. */
typedef struct Idle {
  struct Idle *next;
  size_t capacity;
} Idle;

struct Spares {
  pthread_mutex_t lock;
  Idle *first; /* the list runs from the smallest up */
};

Spares *spares_create(Error *error) {
  Spares *spares = memory_allocate(1, sizeof *spares, error);
  if (spares != NULL) pthread_mutex_init(&spares->lock, NULL);
  return spares;
}

void spares_destroy(Spares *spares) {
  if (spares == NULL) return;
  spares_clear(spares);
  pthread_mutex_destroy(&spares->lock);
  memory_free(spares);
}

bool spares_borrow(Spares *spares, size_t byte_count, bool snug, Scratch *block, Error *error) {
  *block = (Scratch){0};
  pthread_mutex_lock(&spares->lock);
  Idle **link = &spares->first;
  while (*link != NULL && (*link)->capacity < byte_count && (*link)->next != NULL)
    link = &(*link)->next;
  if (*link != NULL && !(snug && (*link)->capacity / 2 > byte_count)) {
    *block = (Scratch){(char *)*link, (*link)->capacity};
    *link = (*link)->next;
  }
  pthread_mutex_unlock(&spares->lock);
  if (scratch_reserve(block, byte_count, error)) return true;
  memory_free(block->bytes);
  *block = (Scratch){0};
  return false;
}

void spares_return(Spares *spares, Scratch block) {
  Idle *idle = (Idle *)block.bytes;
  pthread_mutex_lock(&spares->lock);
  Idle **link = &spares->first;
  while (*link != NULL && (*link)->capacity < block.capacity) link = &(*link)->next;
  *idle = (Idle){*link, block.capacity};
  *link = idle;
  pthread_mutex_unlock(&spares->lock);
}

void spares_clear(Spares *spares) {
  pthread_mutex_lock(&spares->lock);
  Idle *idle = spares->first;
  spares->first = NULL;
  pthread_mutex_unlock(&spares->lock);
  for (Idle *next; idle != NULL; idle = next) {
    next = idle->next;
    memory_free(idle);
  }
}
