/* Runs a plan's steps. */
#include <string.h>

#include "base/lookahead.h"
#include "base/threads/sharing.h"
#include "kernels/softmax.h"
#include "runtime/plan/plan.h"

/* A step has room for three operands, however many it uses. */
static inline void run_elements(const View *views, const Step *step) {
  const Operand *given = step->operands;
  const void *operands[] = {views[given[0].slot].data, views[given[1].slot].data,
                            views[given[2].slot].data};
  step->loop(step->count, views[step->results->slot].data, operands, step->repeated);
}

static inline void run_product(const View *views, const Step *step, char *scratch) {
  const Operand *given = step->operands;
  ProductPart part = {&step->product,
                      step->product.rows,
                      step->product.columns,
                      {views[step->results->slot].data, views[given[PRODUCT_LEFT].slot].data,
                       views[given[PRODUCT_RIGHT].slot].data,
                       views[given[PRODUCT_ADDEND].slot].data, step_scales(views, step),
                       views[given[PRODUCT_SUBTRAHEND].slot].data}};
  if (step->small_kernel != NULL)
    step->small_kernel(&part, scratch);
  else
    product_run(&step->product, &part.factors, scratch);
}

#define NUMBER(Type, operand) (*(Type *)views[(operand).slot].data)

static inline void select_word(const View *views, const Step *step) {
  const Operand *chosen = &step->operands[NUMBER(uint8_t, step->operands[0]) != 0 ? 1 : 2];
  memmove(views[step->results->slot].data, views[chosen->slot].data, sizeof(uint32_t));
}

static StepKind scalar_kind(const Step *step) {
  DType dtype = step->results->dtype;
  if (dtype_size(dtype) != sizeof(uint32_t)) return STEP_ELEMENTS;
  if (step->element == ELEMENT_SELECT) return STEP_SELECT_WORD;
  if (step->element != ELEMENT_ADD) return STEP_ELEMENTS;
  return dtype == DTYPE_FLOAT32 ? STEP_ADD_FLOATS : STEP_ADD_WORDS;
}

void plan_shorten_calls(Plan *plan) {
  for (size_t i = 0; i < plan->steps.count; i++) {
    Step *step = plan->steps.items[i];
    if (step->kind == STEP_ELEMENTS && step->count == 1) step->kind = scalar_kind(step);
    if (step->kind == STEP_PRODUCT) step->small_kernel = product_small_kernel(&step->product);
  }
}

static inline bool run_kernel(const View *views, const Step *step, char *scratch, Error *error) {
  const void *operands[MAX_PARAMETERS];
  for (size_t i = 0; i < step->operand_count; i++) operands[i] = views[step->operands[i].slot].data;
  const char *problem =
      step->kernel->run(step->kernel, views[step->results->slot].data, operands, scratch);
  return problem == NULL || kernel_fail(node_called_op(step->call), problem, error);
}

static void run_update(const View *views, const Step *step, char *scratch) {
  const void *operands[UPDATE_OPERANDS];
  for (size_t i = 0; i < UPDATE_OPERANDS; i++) operands[i] = views[step->operands[i].slot].data;
  void *out = views[step->results->slot].data;
  if (out != operands[UPDATE_START])
    shared_copy(out, operands[UPDATE_START], step->count * dtype_size(step->results->dtype));
  step->kernel->run_update(step->kernel, out, operands,
                           step->sign * read_scale(views, &step->operands[UPDATE_SCALE]), scratch);
}

static bool run_loss(const View *views, const Step *step, Error *error) {
  CrossEntropy buffers = {.losses = views[step->results[0].slot].data,
                          .gradient = views[step->results[1].slot].data,
                          .logits = views[step->operands[0].slot].data,
                          .labels = views[step->operands[1].slot].data,
                          .cotangent = views[step->operands[2].slot].data};
  /* On a bad label, the loss's own kernel says what is wrong. */
  return cross_entropy_run(kernel_state(step->kernel), &buffers) ||
         run_kernel(views, step, NULL, error);
}

static bool run_tensor(Plan *plan, const Step *step, Error *error) {
  TensorCall call = {.op = step->call->call.function->op};
  const void *data[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < step->operand_count; i++) {
    View view = operand_view(plan, &step->operands[i]);
    call.shapes[i] = view_shape(&view, step->operands[i].dtype);
    data[i] = view.data;
    if (parameter_is_literal(&call.op->parameters[i])) call.integers[i] = view.data;
  }
  Value *result = op_run_call(&call, data, operand_view(plan, step->operands).value, error);
  if (result != NULL) plan->views[step->results->slot] = view_of(result);
  return result != NULL;
}

static Value *gather(const Plan *plan, const Operand *operands, const Type *type, Error *error) {
  if (type->kind != TYPE_STRUCT) {
    View view = operand_view(plan, operands);
    return view_value(&view, operands->dtype, error);
  }
  Value *value = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; value != NULL && i < type->count; i++) {
    const Field *field = &type->fields[i];
    value->items[i] = gather(plan, operands + field->first_leaf, field->type, error);
    if (value->items[i] != NULL) continue;
    value_release(value);
    value = NULL;
  }
  return value;
}

static void scatter(Plan *plan, const Operand *results, const Type *type, Value *value) {
  if (type->kind != TYPE_STRUCT) plan->views[results->slot] = view_of(value_retain(value));
  for (size_t i = 0; i < type->count; i++)
    scatter(plan, results + type->fields[i].first_leaf, type->fields[i].type, value->items[i]);
}

static bool run_on_values(Plan *plan, const Step *step, Error *error) {
  const Node *call = step->call, *function = call->kind == NODE_CALL ? call->call.function : call;
  Value *argument = NULL;
  if (call->kind == NODE_CALL && call->call.argument != NULL) {
    argument = gather(plan, step->operands, call->call.argument->type, error);
    if (argument == NULL) return false;
  }
  Value *result = function->kind == NODE_EXTERNAL
                      ? external_run(function, argument, error)
                      : function->op->evaluate(&(Evaluator){.error = error}, function->op,
                                               function->type, argument);
  bool ok = result != NULL;
  if (ok) scatter(plan, step->results, call->type, result);
  value_release(argument);
  value_release(result);
  return ok;
}

static inline void release_done(Plan *plan, const Step *step) {
  for (size_t slot = step->first_done; slot != NO_SLOT; slot = plan->slots.items[slot].next_done) {
    value_release(plan->views[slot].value);
    plan->views[slot].value = NULL;
  }
}

/* The steps that are too long for a call to matter. */
static __attribute__((noinline)) bool run_other(Plan *plan, const Step *step, char *scratch,
                                                Error *error) {
  const View *views = plan->views;
  switch (step->kind) {
  case STEP_UPDATE: run_update(views, step, scratch); return true;
  case STEP_COPY:
    shared_copy(views[step->results->slot].data, views[step->operands->slot].data, step->count);
    return true;
  case STEP_TENSOR: return run_tensor(plan, step, error);
  case STEP_VALUE: return run_on_values(plan, step, error);
  default: return plan_run_control(plan, step, error);
  }
}

static inline bool run_step(Plan *plan, const View *views, const Step *step, char *scratch,
                            Error *error) {
  const Operand *given = step->operands;
  switch (step->kind) {
  case STEP_ELEMENTS: run_elements(views, step); return true;
  case STEP_ADD_FLOATS:
    NUMBER(float, *step->results) = NUMBER(float, given[0]) + NUMBER(float, given[1]);
    return true;
  case STEP_ADD_WORDS:
    NUMBER(uint32_t, *step->results) = NUMBER(uint32_t, given[0]) + NUMBER(uint32_t, given[1]);
    return true;
  case STEP_SELECT_WORD: select_word(views, step); return true;
  case STEP_PRODUCT: run_product(views, step, scratch); return true;
  case STEP_LOSS: return run_loss(views, step, error);
  case STEP_KERNEL: return run_kernel(views, step, scratch, error);
  default: return run_other(plan, step, scratch, error);
  }
}

bool plan_run(Plan *plan, char *scratch, Error *error) {
  const View *views = plan->views;
  Lookahead *ahead = lookahead();
  for (size_t i = 0, count = plan->steps.count; i < count; i++) {
    const Step *step = plan->steps.items[i];
    if (step->count > 1) lookahead_fetch(ahead, 4);
    if (step->chain != NULL) {
      plan_run_chain(plan, plan->steps.items + i, scratch);
      for (size_t j = 0; j < step->chain->step_count; j++)
        release_done(plan, plan->steps.items[i + j]);
      i += step->chain->step_count - 1;
      continue;
    }
    bool ok = run_step(plan, views, step, scratch, error);
    release_done(plan, step);
    if (ok) continue;
    error_locate(error, step->call->span);
    return false;
  }
  return true;
}
