/* Lets a pool's idle threads take parts of the work of its busy ones, such as rows of a kernel's
 * result. Which thread takes which part is left to chance, so a task must give the same bits
 * however its range is cut. */
#ifndef HANSA_BASE_THREADS_SHARING_H
#define HANSA_BASE_THREADS_SHARING_H

#include <stdatomic.h>

#include "base/memory.h"

/* Does the parts from `first` up to `end`. The scratch space is the running thread's. */
typedef void SharedTask(const void *state, size_t first, size_t end, void *scratch);

typedef struct {
  SharedTask *task;
  const void *state;
  size_t part_count;
  size_t cost;          /* of it all, in cycles, roughly. Cheap work is not worth offering */
  size_t scratch_bytes; /* that a helper must bring */
} Work;

/* Handing a part to another thread takes about a tenth of this. */
enum { LEAST_SHARED_COST = 40 * 1000 };

void share_with_helpers(const Work *work, void *scratch);

/* Returns once every part is done. A task that shares work in turn does that work alone. */
static inline void share_work(Work work, void *scratch) {
  if (work.part_count > 1 && work.cost >= LEAST_SHARED_COST)
    share_with_helpers(&work, scratch);
  else if (work.part_count > 0)
    work.task(work.state, 0, work.part_count, scratch);
}

/* As memcpy, for any count. A large copy is shared, and with it the faults of new pages. */
void shared_copy(void *target, const void *source, size_t byte_count);

/* ---- For the pool ---- */

/* Where threads offer work. Start from zeros, but for `wake` and its state. */
typedef struct Board {
  atomic_bool locked;
  struct Offer *offers;
  atomic_size_t open_count;                /* offers that still have parts to take */
  atomic_size_t idle_count, sleeper_count; /* the pool keeps these */
  void (*wake)(void *state);
  void *state;
} Board;

/* Sets where the calling thread offers its work, which may be NULL. Gives the earlier setting. */
Board *board_join(Board *board);
/* Takes parts of one offer until it has no more. False if there was nothing to take. */
bool board_help(Board *board, Scratch *scratch);

#endif
