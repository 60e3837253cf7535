/* Runs a plan's steps. */
#include <string.h>

#include "base/lookahead.h"
#include "kernels/reduce.h"
#include "kernels/softmax.h"
#include "runtime/plan/plan.h"

/* Where that element of the operand lies. Outside a chain, strides are 0. */
static inline char *element_at(const View *views, const Operand *operand, size_t index) {
  char *data = views[operand->slot].data;
  return index > 0 && operand->stride > 0 ? data + index * operand->stride : data;
}

/* A step has room for three operands, however many it uses. */
static inline void run_elements(const View *views, const Step *step, size_t first, size_t count) {
  const void *operands[] = {element_at(views, &step->operands[0], first),
                            element_at(views, &step->operands[1], first),
                            element_at(views, &step->operands[2], first)};
  step->loop(count, element_at(views, step->results, first), operands, step->repeated);
}

static double read_scale(const View *views, const Operand *scale) {
  if (scale->slot == NO_SLOT) return 1;
  const void *number = views[scale->slot].data;
  return scale->dtype == DTYPE_FLOAT32 ? *(const float *)number : *(const double *)number;
}

/* Makes the rows from that element on: the step's whole product, or a strip of it. */
static inline void run_product(const View *views, const Step *step, const Product *product,
                               size_t first, char *scratch) {
  const Operand *operands = step->operands;
  Scales scales = {step->sign * read_scale(views, &operands[PRODUCT_SCALE]),
                   read_scale(views, &operands[PRODUCT_ADDEND_SCALE])};
  const char *left = views[operands[PRODUCT_LEFT].slot].data;
  if (first > 0)
    left += first / product->columns * (product->transpose_left ? 1 : product->depth) *
            dtype_size(product->dtype);
  product_run(product, element_at(views, step->results, first), left,
              views[operands[PRODUCT_RIGHT].slot].data, scales,
              element_at(views, &operands[PRODUCT_ADDEND], first), scratch);
}

static void run_strip(const View *views, const Step *step, size_t first, size_t count,
                      char *scratch) {
  Product strip = step->product;
  strip.whole_rows = strip.rows;
  strip.rows = count / strip.columns;
  run_product(views, step, &strip, first, scratch);
}

static void run_sum(const View *views, Step *step, size_t first, size_t count) {
  double part = sum_floats(step->results->dtype, element_at(views, step->operands, first), count);
  step->total = first > 0 ? step->total + part : part;
  if (first + count < step->count) return;
  void *out = views[step->results->slot].data;
  if (step->results->dtype == DTYPE_FLOAT32)
    *(float *)out = (float)step->total;
  else
    *(double *)out = step->total;
}

static void run_chain(const View *views, Step *const *steps, char *scratch) {
  size_t total = steps[0]->count, tile = steps[0]->tile;
  for (size_t first = 0; first < total; first += tile)
    for (size_t i = 0; i < steps[0]->chain_count; i++) {
      size_t count = total - first < tile ? total - first : tile;
      if (steps[i]->kind == STEP_ELEMENTS)
        run_elements(views, steps[i], first, count);
      else if (steps[i]->kind == STEP_PRODUCT)
        run_strip(views, steps[i], first, count, scratch);
      else
        run_sum(views, steps[i], first, count);
    }
}

static bool run_kernel(const View *views, const Step *step, char *scratch, Error *error) {
  const void *operands[MAX_PARAMETERS];
  for (size_t i = 0; i < step->operand_count; i++) operands[i] = views[step->operands[i].slot].data;
  const char *problem =
      step->kernel->run(step->kernel, views[step->results->slot].data, operands, scratch);
  return problem == NULL || kernel_fail(node_called_op(step->call), problem, error);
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

bool plan_run(Plan *plan, char *scratch, Error *error) {
  const View *views = plan->views;
  Lookahead *ahead = lookahead();
  for (size_t i = 0; i < plan->steps.count; i++) {
    const Step *step = plan->steps.items[i];
    bool ok = true;
    lookahead_fetch(ahead, 2);
    if (step->chain_count > 0) {
      run_chain(views, plan->steps.items + i, scratch);
      for (size_t j = 0; j < step->chain_count; j++) release_done(plan, plan->steps.items[i + j]);
      i += step->chain_count - 1;
      continue;
    }
    switch (step->kind) {
    case STEP_ELEMENTS: run_elements(views, step, 0, step->count); break;
    case STEP_PRODUCT: run_product(views, step, &step->product, 0, scratch); break;
    case STEP_SUM: break; /* it always ends a chain */
    case STEP_LOSS: ok = run_loss(views, step, error); break;
    case STEP_COPY:
      if (step->count > 0)
        memcpy(views[step->results->slot].data, views[step->operands->slot].data, step->count);
      break;
    case STEP_KERNEL: ok = run_kernel(views, step, scratch, error); break;
    case STEP_TENSOR: ok = run_tensor(plan, step, error); break;
    case STEP_VALUE: ok = run_on_values(plan, step, error); break;
    case STEP_IF:
    case STEP_WHILE:
    case STEP_LOOP: ok = plan_run_control(plan, step, error); break;
    }
    release_done(plan, step);
    if (ok) continue;
    error_locate(error, step->call->span);
    return false;
  }
  return true;
}
