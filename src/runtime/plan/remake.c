/* Makes cheap results again where they are read, rather than keeping them for long, as from a
 * forward pass to its backward pass. That is done only from what is in memory anyway, such as a
 * parameter or a tensor that a later step reads, or from something much smaller.
 *
 * An expansion is a product far larger than its factors, or whatever cheap steps make of that, such
 * as attention's weights. It is made again as soon as other work has come between. Each chain then
 * has all of its readers, and so holds only a tile of it. */
#include <stdint.h>
#include <string.h>

#include "ops/tensor.h"
#include "runtime/plan/plan.h"

/* A result has been kept for long once other steps have written this much since it was last used.
 * It has left the caches by then, so making it again costs little more than fetching it. */
enum { LONG_BYTES = 16 * 1024 * 1024, LEAST_BYTES = 16 * 1024, MOST_DEPTH = 3 };
enum { EXPANSION = 8, LEAST_EXPANDED_BYTES = 1024 * 1024, MOST_EXPANDED_DEPTH = 7 };

typedef struct {
  size_t last_read; /* one more than the index of that step, or 0 */
  size_t used_at;   /* the bytes written by then */
  size_t latest;    /* the slot that it was last made again in, or NO_SLOT */
  size_t used_by;   /* as last_read, of the latest step to use it */
  bool is_expansion;
} Use;

typedef struct {
  Plan *plan;
  const Routine *routine;
  Use *uses;      /* by slot, of those that the plan began with */
  size_t now;     /* as last_read, of the step whose operands are being made */
  size_t written; /* bytes, by all the steps so far */
  /* The latest product, and the latest before it whose largest tensor has another size. */
  struct {
    size_t at, elements;
  } products[2];
  Error *error;
} Remaker;

static bool is_cheap(const Step *step) {
  if (step->kind != STEP_ELEMENTS && step->kind != STEP_KERNEL) return false;
  const Op *op = node_called_op(step->call);
  if (op == &op_cast || op == &op_transpose || op == &op_broadcast_like) return true;
  return element_is_vectorised(step->element);
}

static bool expands(const Remaker *remaker, const Step *step) {
  const Product *product = &step->product;
  if (step->kind == STEP_PRODUCT)
    return product->rows >= EXPANSION * product->depth &&
           product->columns >= EXPANSION * product->depth &&
           step->count * dtype_size(product->dtype) >= LEAST_EXPANDED_BYTES &&
           product_rows(product).count > 0;
  if (!is_cheap(step) && !step_is_kernel_of(step, &op_softmax)) return false;
  for (size_t i = 0; i < step->operand_count; i++)
    if (remaker->uses[step->operands[i].slot].is_expansion &&
        operand_elements(&step->operands[i]) == step->count)
      return true;
  return false;
}

static void note_product(Remaker *remaker, const Step *step) {
  size_t elements = step->count;
  for (size_t i = PRODUCT_LEFT; i <= PRODUCT_RIGHT; i++)
    if (operand_elements(&step->operands[i]) > elements)
      elements = operand_elements(&step->operands[i]);
  if (elements != remaker->products[0].elements) remaker->products[1] = remaker->products[0];
  remaker->products[0].at = remaker->now;
  remaker->products[0].elements = elements;
}

static bool has_waited_long(const Remaker *remaker, size_t index, int depth) {
  const Use *use = &remaker->uses[index];
  const Step *producer = remaker->plan->slots.items[index].producer;
  if (!use->is_expansion)
    return depth < MOST_DEPTH && remaker->written - use->used_at >= LONG_BYTES &&
           is_cheap(producer);
  return depth < MOST_EXPANDED_DEPTH &&
         remaker->products[remaker->products[0].elements == producer->count].at > use->used_by;
}

static size_t bytes_of(const Operand *operand) {
  return operand->rank == UNKNOWN ? SIZE_MAX
                                  : operand_elements(operand) * dtype_size(operand->dtype);
}

/* A carried input is overwritten after its last reader, unless that costs a copy. */
static bool is_kept_anyway(const Remaker *remaker, size_t index) {
  const Slot *slot = &remaker->plan->slots.items[index];
  bool is_carried = index >= FIRST_INPUT && index - FIRST_INPUT < remaker->routine->carried;
  return (slot->producer == NULL && !is_carried) || slot->escapes ||
         remaker->uses[index].last_read >= remaker->now;
}

/* Whether the slot is better made again than kept. If so, `cost` is what must be kept instead. */
static bool suits_remaking(const Remaker *remaker, size_t index, int depth, size_t *cost) {
  const Slot *slot = &remaker->plan->slots.items[index];
  if (slot->kind != SLOT_ARENA || slot->escapes || slot->byte_count < LEAST_BYTES ||
      !has_waited_long(remaker, index, depth))
    return false;
  *cost = 0;
  for (size_t i = 0; i < slot->producer->operand_count; i++) {
    const Operand *operand = &slot->producer->operands[i];
    size_t part = 0;
    if (is_kept_anyway(remaker, operand->slot)) continue;
    if (!suits_remaking(remaker, operand->slot, depth + 1, &part)) part = bytes_of(operand);
    if (part > slot->byte_count / 3 - *cost) return false;
    *cost += part;
  }
  return true;
}

static bool remake(Remaker *remaker, size_t index, int depth);

/* Points the operands at their latest copies, which it may first have to make. */
static bool supply(Remaker *remaker, Operand *operands, size_t count, int depth) {
  for (size_t i = 0, cost; i < count; i++) {
    size_t index = operands[i].slot;
    if (suits_remaking(remaker, index, depth, &cost) && !remake(remaker, index, depth))
      return false;
    remaker->uses[index].used_at = remaker->written;
    remaker->uses[index].used_by = remaker->now;
    if (remaker->uses[index].latest != NO_SLOT) operands[i].slot = remaker->uses[index].latest;
  }
  return true;
}

/* Appends a copy of the step, so that the first keeps the operands that `uses` knows. */
static Step *append(Remaker *remaker, const Step *step, int depth) {
  Plan *plan = remaker->plan;
  size_t room = step->operand_count > PRODUCT_OPERANDS ? step->operand_count : PRODUCT_OPERANDS;
  Step *copy = arena_copy(&plan->arena, step, 1, sizeof *step, remaker->error);
  if (copy == NULL) return NULL;
  copy->operands = arena_copy(&plan->arena, step->operands, room, sizeof(Operand), remaker->error);
  if (copy->operands == NULL || !supply(remaker, copy->operands, copy->operand_count, depth))
    return NULL;
  return list_push(&plan->steps, copy, remaker->error) ? copy : NULL;
}

static bool remake(Remaker *remaker, size_t index, int depth) {
  Plan *plan = remaker->plan;
  Step *step = append(remaker, plan->slots.items[index].producer, depth + 1);
  if (step == NULL) return false;
  step->results = arena_copy(&plan->arena, step->results, 1, sizeof(Operand), remaker->error);
  if (step->results == NULL || !plan_add_result(plan, step, 0, SLOT_ARENA, remaker->error))
    return false;
  remaker->uses[index].latest = step->results->slot;
  return true;
}

static size_t result_bytes(const Plan *plan, const Step *step) {
  size_t total = 0;
  for (size_t i = 0; i < step->result_count; i++)
    total += plan->slots.items[step->results[i].slot].byte_count;
  return total;
}

static bool remake_steps(Remaker *remaker, Step *const *steps, size_t count) {
  Plan *plan = remaker->plan;
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < steps[i]->operand_count; j++)
      remaker->uses[steps[i]->operands[j].slot].last_read = i + 1;
  for (size_t i = 0; i < count; i++) {
    remaker->now = i + 1;
    if (append(remaker, steps[i], 0) == NULL) return false;
    remaker->written += result_bytes(plan, steps[i]);
    for (size_t j = 0; j < steps[i]->result_count; j++) {
      Use *use = &remaker->uses[steps[i]->results[j].slot];
      use->used_at = remaker->written;
      use->used_by = remaker->now;
      use->is_expansion = expands(remaker, steps[i]);
    }
    if (steps[i]->kind == STEP_PRODUCT) note_product(remaker, steps[i]);
  }
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    for (size_t j = 0; j < step->result_count; j++)
      plan->slots.items[step->results[j].slot].producer = step;
  }
  return true;
}

bool plan_remake(Plan *plan, const Routine *routine, Error *error) {
  Step **steps = plan->steps.items;
  size_t count = plan->steps.count, total = 0;
  for (size_t i = 0; i < count; i++) total += result_bytes(plan, steps[i]);
  if (total < LONG_BYTES) return true;
  Remaker remaker = {plan, routine, .error = error};
  remaker.uses = memory_allocate(plan->slots.count, sizeof(Use), error);
  memset(&plan->steps, 0, sizeof plan->steps);
  bool ok = remaker.uses != NULL && remake_steps(&remaker, steps, count);
  memory_free(remaker.uses);
  memory_free((void *)steps);
  return ok;
}
