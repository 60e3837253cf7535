/* Makes a traced plan cheaper. It drops what no output needs, and folds neighbouring steps into
 * one: scaling and adding into products, adding into a scatter, a multiplication into an addition,
 * a gradient into its loss. */
#include "ops/tensor.h"
#include "runtime/plan/plan.h"

static Slot *slot_of(const Plan *plan, const Operand *operand) {
  return &plan->slots.items[operand->slot];
}

static void remove_dead(Plan *plan) {
  size_t kept = 0;
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    if (step->dead) continue;
    step->index = step->anchor = kept;
    plan->steps.items[kept++] = step;
  }
  plan->steps.count = kept;
}

static void count_reads(Plan *plan, size_t output_count) {
  for (size_t i = 0; i < plan->slots.count; i++) plan->slots.items[i].reads = 0;
  for (size_t i = 0; i < output_count; i++) slot_of(plan, &plan->outputs[i])->escapes = true;
  for (size_t i = plan->steps.count; i-- > 0;) {
    Step *step = plan->steps.items[i];
    step->dead = !step->call->prints;
    for (size_t j = 0; j < step->result_count; j++) {
      const Slot *slot = slot_of(plan, &step->results[j]);
      step->dead = step->dead && slot->reads == 0 && !slot->escapes;
    }
    for (size_t j = 0; !step->dead && j < step->operand_count; j++)
      slot_of(plan, &step->operands[j])->reads++;
  }
}

/* The step that makes the operand, if the reader alone needs it and reads each element once. */
static Step *sole_producer(const Plan *plan, const Step *reader, size_t operand) {
  const Slot *slot = slot_of(plan, &reader->operands[operand]);
  bool sole = slot->producer != NULL && slot->reads == 1 && !slot->escapes;
  return sole && slot->producer->count == reader->count ? slot->producer : NULL;
}

static Step *bare_product(const Plan *plan, const Step *reader, size_t operand) {
  Step *step = sole_producer(plan, reader, operand);
  bool is_bare = step != NULL && step->kind == STEP_PRODUCT && step->product.addend == ADDEND_NONE;
  return is_bare && !step_contracts(step) ? step : NULL;
}

/* The reader takes the product's place, and so runs it later than it was written. */
static void take_product(Step *reader, Step *product) {
  for (size_t i = 0; i < PRODUCT_OPERANDS; i++) reader->operands[i] = product->operands[i];
  reader->kind = STEP_PRODUCT;
  reader->operand_count = PRODUCT_OPERANDS;
  reader->product = product->product;
  reader->sign = product->sign;
  reader->element = ELEMENT_NONE;
  product->dead = true;
}

static bool fold_scale(Plan *plan, Step *step, size_t operand) {
  Step *product = bare_product(plan, step, operand);
  Operand scale = step->operands[1 - operand];
  if (product == NULL || product->operands[PRODUCT_SCALE].slot != NO_SLOT ||
      operand_elements(&scale) != 1)
    return false;
  take_product(step, product);
  step->operands[PRODUCT_SCALE] = scale;
  return true;
}

static AddendKind addend_kind(const Step *step, const Operand *addend, size_t columns) {
  size_t count = operand_elements(addend);
  if (count == step->count) return ADDEND_FULL;
  bool row = count == columns && addend->rank > 0 &&
             (size_t)addend->dims[addend->rank - 1] == columns && columns > 1;
  return row ? ADDEND_ROW : ADDEND_NONE;
}

static void fold_addend_scale(Plan *plan, Step *step) {
  Step *multiply = sole_producer(plan, step, PRODUCT_ADDEND);
  if (multiply == NULL || multiply->kind != STEP_ELEMENTS ||
      multiply->element != ELEMENT_MULTIPLY || multiply->repeated == 0)
    return;
  size_t scale = multiply->repeated >> 1;
  step->operands[PRODUCT_ADDEND_SCALE] = multiply->operands[scale];
  step->operands[PRODUCT_ADDEND] = multiply->operands[1 - scale];
  multiply->dead = true;
}

static bool fold_addend(Plan *plan, Step *step, size_t operand, double sign) {
  Step *product = bare_product(plan, step, operand);
  if (product == NULL) return false;
  Operand addend = step->operands[1 - operand];
  AddendKind kind = addend_kind(step, &addend, product->product.columns);
  if (kind == ADDEND_NONE) return false;
  take_product(step, product);
  step->operands[PRODUCT_ADDEND] = addend;
  step->product.addend = kind;
  step->sign *= sign;
  fold_addend_scale(plan, step);
  return true;
}

/* Such as a correction to each step. */
static bool fold_subtrahend(Plan *plan, Step *step) {
  Step *product = sole_producer(plan, step, 0);
  Operand subtrahend = step->operands[1];
  if (product == NULL || product->kind != STEP_PRODUCT || !product_subtracts(&product->product) ||
      product->operands[PRODUCT_SUBTRAHEND].slot != NO_SLOT ||
      product->product.addend == ADDEND_NONE || operand_elements(&subtrahend) != step->count)
    return false;
  take_product(step, product);
  step->operands[PRODUCT_SUBTRAHEND] = subtrahend;
  return true;
}

static bool fold_multiply(Plan *plan, Step *step, size_t operand, ElementFunction function) {
  Step *multiply = sole_producer(plan, step, operand);
  ElementLoop *loop = element_loop(function, step->results->dtype);
  if (step->kind != STEP_ELEMENTS || loop == NULL || multiply == NULL ||
      multiply->kind != STEP_ELEMENTS || multiply->element != ELEMENT_MULTIPLY)
    return false;
  step->operands[2] = step->operands[1 - operand];
  step->operands[0] = multiply->operands[0];
  step->operands[1] = multiply->operands[1];
  step->repeated = multiply->repeated | (step->repeated >> (1 - operand) & 1) << 2;
  step->operand_count = 3;
  step->element = function;
  step->loop = loop;
  multiply->dead = true;
  return true;
}

static bool fold_into_product(Plan *plan, Step *step) {
  switch (step->element) {
  case ELEMENT_MULTIPLY: return fold_scale(plan, step, 1) || fold_scale(plan, step, 0);
  case ELEMENT_ADD: return fold_addend(plan, step, 1, 1) || fold_addend(plan, step, 0, 1);
  case ELEMENT_SUBTRACT: return fold_addend(plan, step, 1, -1) || fold_subtrahend(plan, step);
  default: return false;
  }
}

static bool fold_into_sum(Plan *plan, Step *step) {
  if (step->element == ELEMENT_SUBTRACT)
    return fold_multiply(plan, step, 1, ELEMENT_MULTIPLY_SUBTRACT);
  return step->element == ELEMENT_ADD && (fold_multiply(plan, step, 1, ELEMENT_MULTIPLY_ADD) ||
                                          fold_multiply(plan, step, 0, ELEMENT_MULTIPLY_ADD));
}

/* A gradient that is only added to something, times a number, need never be stored. */
static void fold_update(Plan *plan, Step *step) {
  bool adds = step->element == ELEMENT_MULTIPLY_ADD;
  if ((!adds && step->element != ELEMENT_MULTIPLY_SUBTRACT) ||
      (step->repeated != 1 && step->repeated != 2))
    return;
  size_t scale = step->repeated >> 1;
  Step *source = sole_producer(plan, step, 1 - scale);
  if (source == NULL || source->kind != STEP_KERNEL || source->kernel->run_update == NULL) return;
  source->operands[UPDATE_START] = step->operands[2];
  source->operands[UPDATE_SCALE] = step->operands[scale];
  *step = (Step){STEP_UPDATE,
                 source->operands,
                 step->results,
                 UPDATE_OPERANDS,
                 1,
                 step->count,
                 .kernel = source->kernel,
                 .sign = adds ? 1 : -1,
                 .call = source->call,
                 .scratch_bytes = source->scratch_bytes,
                 .index = step->index,
                 .anchor = step->anchor};
  source->dead = true;
}

/* A running total then costs only the rows that are added to it, however large it is. */
static bool fold_scatter(Plan *plan, Step *step, Error *error) {
  Step *scatter = step->element == ELEMENT_ADD ? sole_producer(plan, step, 1) : NULL;
  if (scatter == NULL || scatter->kind != STEP_KERNEL || scatter->kernel->run_onto == NULL ||
      step_adds_onto(scatter) || operand_elements(&step->operands[0]) != step->count)
    return true;
  Kernel *kernel = arena_copy(&plan->arena, scatter->kernel, 1, sizeof *kernel, error);
  if (kernel == NULL) return false;
  kernel->run = kernel->run_onto;
  scatter->operands[SUM_ONTO] = step->operands[0];
  *step = (Step){STEP_KERNEL,
                 scatter->operands,
                 step->results,
                 scatter->operand_count,
                 1,
                 step->count,
                 .kernel = kernel,
                 .call = scatter->call,
                 .scratch_bytes = scatter->scratch_bytes,
                 .element = ELEMENT_NONE,
                 .index = step->index,
                 .anchor = step->anchor};
  scatter->dead = true;
  return true;
}

static bool is_same(const Operand *a, const Operand *b) {
  Shape first = operand_shape(a), second = operand_shape(b);
  return a->slot == b->slot && shape_equal(&first, &second);
}

/* The two share their exponentials. The loss takes the gradient over, if it can have the cotangent.
 */
static bool fold_gradient(Plan *plan, Step *loss, Step *gradient, Error *error) {
  const Step *cotangent = slot_of(plan, &gradient->operands[2])->producer;
  if (!is_same(&loss->operands[0], &gradient->operands[0]) ||
      !is_same(&loss->operands[1], &gradient->operands[1]) || loss->kind == STEP_LOSS ||
      (cotangent != NULL && cotangent->index >= loss->index))
    return true;
  Operand results[] = {*loss->results, *gradient->results};
  loss->results = arena_copy(&plan->arena, results, COUNT_OF(results), sizeof *results, error);
  loss->kind = STEP_LOSS;
  loss->result_count = COUNT_OF(results);
  loss->operands[loss->operand_count++] = gradient->operands[2];
  slot_of(plan, gradient->results)->producer = loss;
  gradient->dead = true;
  return loss->results != NULL;
}

static void prune(Plan *plan, const Routine *routine) {
  count_reads(plan, routine->output_count);
  remove_dead(plan);
}

bool plan_rewrite(Plan *plan, const Routine *routine, Error *error) {
  prune(plan, routine);
  Step *loss = NULL;
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    if (!fold_into_product(plan, step) && fold_into_sum(plan, step)) fold_update(plan, step);
    if (!fold_scatter(plan, step, error)) return false;
    if (step_is_kernel_of(step, &op_softmax_cross_entropy)) loss = step;
    if (step_is_kernel_of(step, &op_softmax_cross_entropy_gradient) && loss != NULL &&
        !fold_gradient(plan, loss, step, error))
      return false;
  }
  remove_dead(plan);
  if (!plan_hasten_updates(plan, routine, error) || !plan_remake(plan, routine, error) ||
      !plan_part_stretches(plan, error))
    return false;
  prune(plan, routine);
  for (size_t i = 0; i < plan->steps.count; i++) fold_into_sum(plan, plan->steps.items[i]);
  remove_dead(plan);
  return true;
}
