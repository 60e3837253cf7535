/* Reference counts for objects that threads share. A count starts at 1. */
#ifndef HANSA_BASE_SHARED_H
#define HANSA_BASE_SHARED_H

#include <stdatomic.h>
#include <stdbool.h>

static inline void shared_retain(atomic_size_t *references) {
  atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* True for the last owner, who then sees the others' writes. */
static inline bool shared_release(atomic_size_t *references) {
  return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
