/* What laying out a plan's arena shares with laying out the tiles of its chains. */
#ifndef HANSA_RUNTIME_PLAN_LAYOUT_H
#define HANSA_RUNTIME_PLAN_LAYOUT_H

#include "runtime/plan/blocks.h"
#include "runtime/plan/plan.h"

typedef struct {
  size_t last_read; /* a moment, or 0 */
  size_t home;      /* the carried input whose memory it takes, or NO_SLOT */
  bool holds_block;
} Life;

typedef struct {
  Plan *plan;
  const Routine *routine;
  Life *lives;
  Blocks blocks;
  /* Slots that died in the present step or chain. It is still working through them, so until it
   * ends only a result that lies exactly over one may take its block. */
  LIST(size_t) dying;
  Error *error;
} Layout;

/* The moments at which the step at that position runs, and just after. */
static inline size_t during(size_t position) { return 2 * position + 1; }
static inline size_t after(size_t position) { return 2 * position + 2; }

static inline void note_scratch(Plan *plan, size_t byte_count) {
  if (byte_count > plan->scratch_bytes) plan->scratch_bytes = byte_count;
}

static inline size_t scratch_of(const Step *step) {
  return step->kind == STEP_PRODUCT ? product_scratch_bytes(&step->product) : step->scratch_bytes;
}

/* Whether the step's result may lie exactly over that slot, which it may be reading. */
bool step_may_overwrite(const Step *step, size_t slot);

/* Before the chain's steps take their blocks: it keeps only one tile of what no other step reads.
 */
bool chain_lay_out_tiles(Layout *layout, Step *const *steps, Chain *chain);
/* After they have. */
void chain_list_streams(const Plan *plan, Step *const *steps, Chain *chain);

#endif
