/* Gives each large elementwise step a step of its own for every operand that it stretches. In a
 * chain, such an operand is then never more than one tile, and is seldom even made again. */
#include <string.h>

#include "ops/tensor.h"
#include "runtime/plan/plan.h"

static bool is_stretched(const Step *step, size_t operand) {
  size_t elements = operand_elements(&step->operands[operand]);
  return elements != 1 && elements != step->count;
}

static Kernel stretch_kernel(const Operand *source, const Operand *like) {
  TensorCall call = {&op_broadcast_like, .shapes = {operand_shape(source), operand_shape(like)}};
  Kernel kernel = {0};
  call.shapes[1].dtype = source->dtype;
  op_broadcast_like.prepare(&call, &call.shapes[1], &kernel);
  return kernel;
}

/* Points the operand at the new step's result. */
static bool add_stretch(Plan *plan, const Step *reader, Operand *operand, Operand source,
                        const Kernel *kernel, Error *error) {
  Step *step = kernel != NULL ? plan_add_step(plan, STEP_KERNEL, 1, 1, error) : NULL;
  if (step == NULL) return false;
  step->kernel = kernel;
  step->call = reader->call;
  step->count = reader->count;
  *step->operands = source;
  *step->results = *reader->results;
  step->results->dtype = source.dtype;
  if (!plan_add_result(plan, step, 0, SLOT_ARENA, error)) return false;
  *operand = *step->results;
  return true;
}

/* The step only becomes a plain loop if every one of its stretches can join a chain. */
static bool part_from_stretches(Plan *plan, Step *step, Error *error) {
  for (size_t i = 0; i < step->operand_count; i++)
    if (is_stretched(step, i) && stretch_kernel(&step->operands[i], step->results).rows.count == 0)
      return true;
  for (size_t i = 0; i < step->operand_count; i++) {
    Operand *operand = &step->operands[i];
    step->repeated |= (unsigned)(operand_elements(operand) == 1) << i;
    if (!is_stretched(step, i)) continue;
    Kernel kernel = stretch_kernel(operand, step->results);
    if (!add_stretch(plan, step, operand, *operand,
                     arena_copy(&plan->arena, &kernel, 1, sizeof kernel, error), error))
      return false;
  }
  step->kind = STEP_ELEMENTS;
  step->loop = element_loop(step->element, step->operands[step->operand_count - 1].dtype);
  return true;
}

/* Readers of one broadcast may end in different chains, and it would then be stored whole. */
static bool own_broadcasts(Plan *plan, Step *step, Error *error) {
  for (size_t i = 0; i < step->operand_count; i++) {
    Operand *operand = &step->operands[i];
    const Step *producer = plan->slots.items[operand->slot].producer;
    if (producer == NULL || !step_is_kernel_of(producer, &op_broadcast_like) ||
        producer->kernel->rows.count == 0)
      continue;
    if (operand_elements(producer->operands) == 1) {
      *operand = *producer->operands;
      step->repeated |= 1U << i;
    } else if (!add_stretch(plan, step, operand, *producer->operands, producer->kernel, error)) {
      return false;
    }
  }
  return true;
}

static bool append_step(Plan *plan, Step *step, Error *error) {
  if (step->count > 2 * TILE) {
    if (step->kind == STEP_KERNEL && step->element != ELEMENT_NONE &&
        !part_from_stretches(plan, step, error))
      return false;
    if (step->kind == STEP_ELEMENTS && !own_broadcasts(plan, step, error)) return false;
  }
  return list_push(&plan->steps, step, error);
}

bool plan_part_stretches(Plan *plan, Error *error) {
  Step **steps = plan->steps.items;
  size_t count = plan->steps.count;
  bool ok = true;
  memset(&plan->steps, 0, sizeof plan->steps);
  for (size_t i = 0; ok && i < count; i++) ok = append_step(plan, steps[i], error);
  memory_free((void *)steps);
  return ok;
}
