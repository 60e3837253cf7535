/* Gives each slot its memory. A carried result is written straight over the old one when nothing
 * later reads that, and the other results reuse the memory of slots that have died. */
#include "runtime/plan/layout.h"

#include "ops/tensor.h"

static bool carried_in_place(const Routine *routine, size_t leaf) {
  return leaf < routine->carried && type_is_fixed(routine->input_types[leaf]);
}

static Step *add_copy(Plan *plan, Operand source, Error *error) {
  Step *step = plan_add_step(plan, STEP_COPY, 1, 1, error);
  if (step == NULL) return NULL;
  *step->operands = *step->results = source;
  step->index = plan->steps.count - 1;
  step->count = operand_elements(&source) * dtype_size(source.dtype);
  return step;
}

/* An output that is an old carried leaf must outlast that leaf's update. */
static bool save_old_carries(Plan *plan, const Routine *routine, Error *error) {
  for (size_t i = 0; i < routine->output_count; i++) {
    size_t leaf = plan->outputs[i].slot - FIRST_INPUT;
    if (!carried_in_place(routine, leaf) || plan->outputs[leaf].slot == FIRST_INPUT + leaf)
      continue;
    Step *step = add_copy(plan, plan->outputs[i], error);
    if (step == NULL || !plan_add_result(plan, step, 0, SLOT_ARENA, error)) return false;
    plan->outputs[i] = *step->results;
    plan->slots.items[step->results->slot].escapes = true;
  }
  return true;
}

static bool may_overwrite_operand(const Step *step, size_t index) {
  const Operand *operand = &step->operands[index];
  if (dtype_size(operand->dtype) != dtype_size(step->results->dtype)) return false;
  if (step_adds_onto(step)) return index == SUM_ONTO;
  if (step->kind == STEP_UPDATE) return index == UPDATE_START;
  if (step->kind == STEP_PRODUCT)
    return index == PRODUCT_ADDEND && step->product.addend == ADDEND_FULL;
  if (step->kind == STEP_ELEMENTS) return (step->repeated >> index & 1) == 0;
  return step->kind == STEP_KERNEL && step->element != ELEMENT_NONE &&
         operand_elements(operand) == step->count;
}

/* It writes its result all through its chain, and not row by row. */
static bool keeps_totals(const Step *step) { return step->rows.adds && step->rows_in_one > 0; }

bool step_may_overwrite(const Step *step, size_t slot) {
  for (size_t i = 0; i < step->operand_count; i++)
    if (step->operands[i].slot == slot && !may_overwrite_operand(step, i)) return false;
  return true;
}

/* Whether the step is a loop that reads that slot only as the start of that result. */
static bool only_starts(const Step *step, size_t slot, size_t result) {
  if (step->kind != STEP_LOOP) return false;
  for (size_t i = 0; i < step->operand_count; i++) {
    bool starts = i > 0 && i <= step->routines[0]->carried && step->results[i - 1].slot == result;
    if ((step->operands[i].slot == slot) != starts) return false;
  }
  return true;
}

/* What a chain does not read a tile at a time, it needs for every tile, and so until its end. */
static void note_reads(Layout *layout) {
  for (size_t i = 0, chain_end = 0; i < layout->plan->steps.count; i++) {
    Step *step = layout->plan->steps.items[i];
    step->index = i;
    if (step->chain != NULL) chain_end = i + step->chain->step_count;
    for (size_t j = 0; j < step->operand_count; j++) {
      size_t *last = &layout->lives[step->operands[j].slot].last_read;
      bool outlasts = i < chain_end && !step_reads_rows(step, j);
      size_t moment = outlasts ? after(chain_end - 1) : during(i);
      if (moment > *last) *last = moment;
    }
  }
}

static bool place_carry(Layout *layout, size_t leaf) {
  Plan *plan = layout->plan;
  size_t input = FIRST_INPUT + leaf, result = plan->outputs[leaf].slot;
  if (result == input) return true;
  const Slot *slot = &plan->slots.items[result];
  if (slot->kind == SLOT_ARENA && layout->lives[result].home == NO_SLOT &&
      layout->lives[input].last_read <= during(slot->producer->index) &&
      (step_may_overwrite(slot->producer, input) || only_starts(slot->producer, input, result)) &&
      !keeps_totals(slot->producer)) {
    layout->lives[result].home = input;
    return true;
  }
  Step *step = add_copy(plan, plan->outputs[leaf], layout->error);
  if (step != NULL) step->results->slot = input;
  return step != NULL;
}

static void move_home(const Layout *layout, Operand *operands, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (layout->lives[operands[i].slot].home != NO_SLOT)
      operands[i].slot = layout->lives[operands[i].slot].home;
}

static bool place_carries(Layout *layout) {
  const Plan *plan = layout->plan;
  for (size_t leaf = 0; leaf < layout->routine->carried; leaf++)
    if (carried_in_place(layout->routine, leaf) && !place_carry(layout, leaf)) return false;
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    move_home(layout, step->operands, step->operand_count);
    move_home(layout, step->results, step->result_count);
  }
  move_home(layout, plan->outputs, layout->routine->output_count);
  return true;
}

static bool inherit_block(Layout *layout, Slot *slot) {
  size_t *dying = layout->dying.items;
  for (size_t i = layout->dying.count; i-- > 0;) {
    const Slot *old = &layout->plan->slots.items[dying[i]];
    if (old->byte_count != slot->byte_count) continue;
    slot->offset = old->offset;
    dying[i] = dying[--layout->dying.count];
    return true;
  }
  return false;
}

static bool take_block(Layout *layout, const Step *step, size_t index) {
  Plan *plan = layout->plan;
  Slot *slot = &plan->slots.items[index];
  if (slot->kind == SLOT_BOX) return list_push(&plan->boxes, index, layout->error);
  if (slot->kind != SLOT_ARENA || slot->tiled) return true;
  layout->lives[index].holds_block = true;
  if (keeps_totals(step) || !inherit_block(layout, slot))
    slot->offset = blocks_take(&layout->blocks, memory_round_up(slot->byte_count));
  return true;
}

/* Lets go of the slot's block, if nothing reads it after that moment. */
static bool free_block(Layout *layout, size_t index, size_t moment) {
  Life *life = &layout->lives[index];
  if (!life->holds_block || layout->plan->slots.items[index].escapes || life->last_read > moment)
    return true;
  life->holds_block = false;
  return list_push(&layout->dying, index, layout->error);
}

static bool free_dying(Layout *layout) {
  for (size_t i = 0; i < layout->dying.count; i++) {
    const Slot *slot = &layout->plan->slots.items[layout->dying.items[i]];
    Extent block = {slot->offset, memory_round_up(slot->byte_count)};
    if (!blocks_free(&layout->blocks, block, layout->error)) return false;
  }
  layout->dying.count = 0;
  return true;
}

static bool free_operands(Layout *layout, const Step *step, size_t moment) {
  for (size_t i = 0; i < step->operand_count; i++)
    if (!free_block(layout, step->operands[i].slot, moment)) return false;
  return true;
}

/* A cross-entropy's gradient may lie over its logits. For any other result this gives NO_SLOT. */
static size_t logits_under(const Step *step, size_t result) {
  bool is_gradient = (step->kind == STEP_LOSS && result == 1) ||
                     step_is_kernel_of(step, &op_softmax_cross_entropy_gradient);
  return is_gradient && step->operands[0].slot != step->operands[2].slot ? step->operands[0].slot
                                                                         : NO_SLOT;
}

/* A loop's carry takes over the block of a start that nothing else needs, which spares a copy. */
static bool take_start(Layout *layout, const Step *step, size_t result) {
  if (step->kind != STEP_LOOP || result >= step->routines[0]->carried) return false;
  size_t start = step->operands[1 + result].slot, own = step->results[result].slot;
  Slot *slots = layout->plan->slots.items;
  Life *life = &layout->lives[start];
  if (!life->holds_block || slots[start].escapes || life->last_read > during(step->index) ||
      slots[own].kind != SLOT_ARENA || !only_starts(step, start, own))
    return false;
  slots[own].offset = slots[start].offset;
  life->holds_block = false;
  return layout->lives[own].holds_block = true;
}

static bool lay_out_step(Layout *layout, const Step *step) {
  size_t moment = during(step->index);
  bool ok = true, in_place = step->kind == STEP_PRODUCT || step->kind == STEP_UPDATE ||
                             step->kind == STEP_ELEMENTS || step->element != ELEMENT_NONE ||
                             step_adds_onto(step);
  for (size_t i = 0; ok && in_place && i < step->operand_count; i++)
    if (step_may_overwrite(step, step->operands[i].slot))
      ok = free_block(layout, step->operands[i].slot, moment);
  for (size_t i = 0; ok && i < step->result_count; i++)
    ok = take_start(layout, step, i) || (free_block(layout, logits_under(step, i), moment) &&
                                         take_block(layout, step, step->results[i].slot));
  ok = ok && free_operands(layout, step, moment);
  for (size_t i = 0; ok && i < step->result_count; i++)
    ok = free_block(layout, step->results[i].slot, moment);
  note_scratch(layout->plan, scratch_of(step));
  return ok;
}

static bool lay_out_steps(Layout *layout) {
  Step *const *steps = layout->plan->steps.items;
  bool ok = true;
  for (size_t first = 0, end; ok && first < layout->plan->steps.count; first = end) {
    Chain *chain = steps[first]->chain;
    end = first + (chain != NULL ? chain->step_count : 1);
    ok = chain == NULL || chain_lay_out_tiles(layout, steps + first, chain);
    for (size_t i = first; ok && i < end; i++) ok = lay_out_step(layout, steps[i]);
    for (size_t i = first; ok && i < end; i++) ok = free_operands(layout, steps[i], after(end - 1));
    ok = ok && free_dying(layout);
    if (chain != NULL) chain_list_streams(layout->plan, steps + first, chain);
  }
  layout->plan->arena_bytes = layout->blocks.byte_count;
  return ok;
}

/* A box is released once the last step that reads it, or that step's chain, has run. */
static void list_done_boxes(const Layout *layout) {
  const Plan *plan = layout->plan;
  for (size_t i = 0; i < plan->boxes.count; i++) {
    size_t index = plan->boxes.items[i], last_read = layout->lives[index].last_read;
    Slot *slot = &plan->slots.items[index];
    if (slot->escapes) continue;
    Step *last = last_read > 0 ? plan->steps.items[(last_read - 1) / 2] : slot->producer;
    slot->next_done = last->first_done;
    last->first_done = index;
  }
}

bool plan_lay_out(Plan *plan, const Routine *routine, Error *error) {
  if (!save_old_carries(plan, routine, error)) return false;
  Layout layout = {.plan = plan, .routine = routine, .error = error};
  layout.lives = memory_allocate(plan->slots.count, sizeof(Life), error);
  if (layout.lives == NULL) return false;
  note_reads(&layout);
  bool ok = place_carries(&layout) && lay_out_steps(&layout);
  if (ok) list_done_boxes(&layout);
  memory_free(layout.blocks.holes.items);
  memory_free(layout.dying.items);
  memory_free(layout.lives);
  return ok;
}
