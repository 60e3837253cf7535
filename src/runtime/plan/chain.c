/* Moves steps next to their readers, so that each chain of them makes one pass over memory, a tile
 * at a time. No slot is overwritten yet, so any order that keeps writers first is right. */
#include <stdlib.h>

#include "runtime/plan/plan.h"

bool step_reads_in_place(const Step *step, size_t operand) {
  if (step->kind == STEP_PRODUCT)
    return operand == PRODUCT_ADDEND && step->product.addend == ADDEND_FULL;
  return step->kind == STEP_SUM ||
         (step->kind == STEP_ELEMENTS && (step->repeated >> operand & 1) == 0);
}

/* The elements of its result that the step must make at once, or 0 if it can make any number. */
static size_t own_tile(const Step *step) {
  if (step->kind != STEP_PRODUCT) return 0;
  return product_strip_rows(&step->product) * step->product.columns;
}

static bool can_chain(const Step *step) {
  return step->kind == STEP_ELEMENTS || step->kind == STEP_SUM || own_tile(step) > 0;
}

/* The earliest anchor among a slot's readers, and whether they all take it a tile at a time. */
typedef struct {
  Step *anchor;
  bool in_place;
} FirstRead;

static void join(Step *step, FirstRead read) {
  Step *anchor = read.anchor;
  if (!read.in_place || anchor->count != step->count || step->kind == STEP_SUM ||
      (step->tile > 0 && anchor->tile > 0 && step->tile != anchor->tile))
    return;
  if (step->tile > 0) anchor->tile = step->tile;
  step->anchor = anchor->index;
}

static void note_read(FirstRead *first, Step *anchor, bool in_place) {
  if (first->anchor == NULL || anchor->index < first->anchor->index)
    *first = (FirstRead){anchor, in_place};
  else if (anchor == first->anchor)
    first->in_place = first->in_place && in_place;
}

static bool anchor_steps(Plan *plan, Error *error) {
  FirstRead *reads = memory_allocate(plan->slots.count, sizeof *reads, error);
  if (reads == NULL) return false;
  for (size_t i = plan->steps.count; i-- > 0;) {
    Step *step = plan->steps.items[i];
    bool chains = can_chain(step);
    step->tile = own_tile(step);
    if (chains) join(step, reads[step->results->slot]);
    for (size_t j = 0; j < step->operand_count; j++)
      note_read(&reads[step->operands[j].slot], plan->steps.items[step->anchor],
                chains && step_reads_in_place(step, j));
  }
  memory_free(reads);
  return true;
}

static int compare_steps(const void *left, const void *right) {
  const Step *a = *(Step *const *)left, *b = *(Step *const *)right;
  if (a->anchor != b->anchor) return a->anchor < b->anchor ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

bool plan_form_chains(Plan *plan, Error *error) {
  if (!anchor_steps(plan, error)) return false;
  Step **steps = plan->steps.items;
  if (plan->steps.count > 1) qsort((void *)steps, plan->steps.count, sizeof(Step *), compare_steps);
  for (size_t first = 0, end = 0; first < plan->steps.count; first = end) {
    while (end < plan->steps.count && steps[end]->anchor == steps[first]->anchor) end++;
    const Step *last = steps[end - 1];
    size_t tile = last->tile > 0 ? last->tile : TILE;
    if (last->kind != STEP_SUM && (end - first == 1 || last->count <= tile)) continue;
    steps[first]->chain_count = end - first;
    steps[first]->tile = tile;
  }
  return true;
}
