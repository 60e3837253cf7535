/* One large round as several small ones, on a pool of contexts. */
#ifndef HANSA_RUNTIME_SUBROUNDS_H
#define HANSA_RUNTIME_SUBROUNDS_H

#include "runtime/context.h"

typedef struct {
  Value *up_to_merge, *merge, *after_merge; /* the parts of a MergeableCompForm */
  const Context *contexts;
  size_t context_count;
  size_t subround_count; /* 0 is one for each context */
} Subrounds;

/* Each context runs one subround at a time. Merges and clients' results follow subround order. */
Value *subrounds_run(const Subrounds *subrounds, Value *argument, Error *error);

#endif
