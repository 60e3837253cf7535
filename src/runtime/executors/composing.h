/* What a composing executor shows to those who gather its children's accumulators in another way.
 */
#ifndef HANSA_RUNTIME_EXECUTORS_COMPOSING_H
#define HANSA_RUNTIME_EXECUTORS_COMPOSING_H

#include "runtime/executors.h"

/* One pass over all the children. */
typedef struct {
  Executor *const *children;
  size_t count;
  Value *partial;       /* see lower_partial */
  Handle *results;      /* of each child's call; failed for a child that has been left out */
  Value *accumulator;   /* merged so far; NULL at first */
  const Op *unlike_sum; /* the first aggregation that does not merge by adding, or NULL */
  size_t left_out;
  struct Merger *merger;
} Gathering;

/* Takes a child's <A1@SERVER,...>, and merges it into the accumulator. NULL fails. */
bool gathering_merge(Gathering *gathering, Value *sums, Error *error);

void gathering_leave_out(Gathering *gathering, size_t index);
/* Leaves out a child that has failed, and says whether the gatherer goes on without it. */
bool gathering_excuse(Gathering *gathering, size_t index, Error *error);

typedef struct {
  /* Whether the pass goes on without a child that has failed with that error, which it clears. */
  bool (*excuse)(void *state, const Gathering *gathering, size_t index, Error *error);
  /* Optional: merges what the children made, in place of materialising each in turn. */
  bool (*gather)(void *state, Gathering *gathering, Error *error);
  void *state;
} Gatherer;

/* The children work at once, and the gatherer outlives the executor. */
Executor *gathering_executor(Engine *engine, Executor *const *children, size_t count,
                             const Gatherer *gatherer, Error *error);

#endif
