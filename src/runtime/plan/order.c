/* Runs a loop's updates early. A step of training is written as every gradient and then every
 * update, which would keep all the gradients, or what they are made from, until the end. */
#include <stdlib.h>

#include "runtime/plan/plan.h"

typedef struct {
  bool feeds_carry;  /* through nothing but elementwise steps */
  size_t carried_in; /* the input that it replaces, or NO_SLOT */
  size_t read_until; /* the latest anchor among its readers so far */
} Fate;

static int compare_steps(const void *left, const void *right) {
  const Step *a = *(Step *const *)left, *b = *(Step *const *)right;
  if (a->anchor != b->anchor) return a->anchor < b->anchor ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

void plan_sort_steps(Plan *plan) {
  if (plan->steps.count > 1)
    qsort((void *)plan->steps.items, plan->steps.count, sizeof(Step *), compare_steps);
}

static bool is_elementwise(const Step *step) {
  return step->kind == STEP_ELEMENTS ||
         (step->kind == STEP_KERNEL && step->element != ELEMENT_NONE);
}

/* A rate, say, is worked out among the updates too. */
static bool is_update(const Step *step, const Fate *fates) {
  bool has_taken_over = step->kind == STEP_UPDATE ||
                        (step->kind == STEP_PRODUCT && step->product.addend == ADDEND_FULL);
  return (is_elementwise(step) || has_taken_over) && fates[step->results->slot].feeds_carry;
}

static void find_updates(const Plan *plan, const Routine *routine, Fate *fates) {
  for (size_t leaf = 0; leaf < routine->carried; leaf++)
    fates[plan->outputs[leaf].slot] = (Fate){true, .carried_in = FIRST_INPUT + leaf};
  for (size_t i = plan->steps.count; i-- > 0;) {
    const Step *step = plan->steps.items[i];
    for (size_t j = 0; is_update(step, fates) && j < step->operand_count; j++)
      fates[step->operands[j].slot].feeds_carry |=
          is_elementwise(step) || operand_elements(&step->operands[j]) == 1;
  }
}

/* What is to lie over a carried input still waits for that input's other readers. */
static size_t earliest_anchor(const Plan *plan, const Step *step, const Fate *fates) {
  size_t input = fates[step->results->slot].carried_in;
  size_t anchor = input != NO_SLOT ? fates[input].read_until : 0;
  for (size_t i = 0; i < step->operand_count; i++) {
    const Step *producer = plan->slots.items[step->operands[i].slot].producer;
    if (producer != NULL && producer->anchor > anchor) anchor = producer->anchor;
  }
  return anchor;
}

bool plan_hasten_updates(Plan *plan, const Routine *routine, Error *error) {
  Fate *fates = memory_allocate(plan->slots.count, sizeof *fates, error);
  if (fates == NULL) return false;
  find_updates(plan, routine, fates);
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    if (is_update(step, fates)) step->anchor = earliest_anchor(plan, step, fates);
    for (size_t j = 0; j < step->operand_count; j++) {
      size_t *until = &fates[step->operands[j].slot].read_until;
      if (step->anchor > *until) *until = step->anchor;
    }
  }
  plan_sort_steps(plan);
  memory_free(fates);
  return true;
}
