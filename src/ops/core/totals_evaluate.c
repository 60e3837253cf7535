/* The plain meaning of sums, means, extremes and secure sums: one tensor of each member at a time.
 */
#include <assert.h>
#include <float.h>

#include "ops/core/totals.h"
#include "values/sequence.h"

Value *total_start(const Total *total, DType dtype, Error *error) {
  double largest = dtype == DTYPE_FLOAT16 ? 65504 : dtype == DTYPE_FLOAT32 ? FLT_MAX : DBL_MAX;
  double start = total->combine == &op_add ? 0 : total->combine == &op_minimum ? largest : -largest;
  /* The cast saturates, which gives the ends of an integer dtype. */
  return run_cast(value_scalar(DTYPE_FLOAT64, &start, error), dtype, error);
}

typedef struct {
  Total total;
  Value **weights; /* for a weighted mean */
  size_t count;
  Value *divisor; /* for a mean */
  Error *error;
} Inputs;

/* Takes the tensor. */
static Value *secured(const Inputs *inputs, Value *tensor, Value *bound) {
  if (tensor == NULL || !inputs->total.secure) return tensor;
  int64_t number = inputs->total.rule;
  Value *rule = value_tensor_copy(&(Shape){DTYPE_INT64, 1, {1}}, &number, inputs->error);
  Value *operands[] = {tensor, bound, rule};
  Value *result = rule != NULL ? op_run_tensor(&op_secure_input, operands, inputs->error) : NULL;
  value_release(rule);
  value_release(tensor);
  return result;
}

static Value *start_tensor(const Inputs *inputs, const Type *type, Value *const *parts) {
  Error *error = inputs->error;
  Shape shape = inputs->count > 0 ? value_shape(parts[0]) : shape_when_empty(&type->shape);
  Value *start = total_start(&inputs->total, shape.dtype, error);
  return start != NULL ? run_binary(&op_broadcast_like, start, value_tensor(&shape, error), error)
                       : NULL;
}

static Value *term(const Inputs *inputs, Value *part, size_t index, Value *sum, Value *bound) {
  Error *error = inputs->error;
  part = run_binary(&op_same_shape, value_retain(part), value_retain(sum), error);
  if (part == NULL || !inputs->total.weighted) return secured(inputs, part, bound);
  assert(inputs->weights != NULL);
  Value *weight = run_cast(value_retain(inputs->weights[index]), part->dtype, error);
  return run_binary(&op_multiply, weight, part, error);
}

static Value *total_tensor(const Inputs *inputs, const Type *type, Value *const *parts,
                           Value *bound) {
  const Total *total = &inputs->total;
  Error *error = inputs->error;
  Value *sum = secured(inputs, start_tensor(inputs, type, parts), bound);
  for (size_t i = 0; sum != NULL && i < inputs->count; i++) {
    Value *next = at_client(term(inputs, parts[i], i, sum, bound), i, error);
    sum = run_binary(total->combine, sum, next, error);
  }
  if (total->rule == SECURE_MODULUS) return secured(inputs, sum, bound);
  if (sum == NULL || !total->mean) return sum;
  Value *divisor = run_cast(value_retain(inputs->divisor), sum->dtype, error);
  return run_binary(&op_divide, sum, divisor, error);
}

/* `parts` are the same part of every member. A lone bound serves a whole struct. */
static Value *total_part(const Inputs *inputs, const Type *type, Value *const *parts,
                         Value *bound) {
  if (type->kind == TYPE_TENSOR) return total_tensor(inputs, type, parts, bound);
  Value **fields = memory_allocate(inputs->count, sizeof *fields, inputs->error);
  Value *result = fields != NULL ? value_container(VALUE_STRUCT, type->count, inputs->error) : NULL;
  bool filled = result != NULL;
  for (size_t field = 0; filled && field < type->count; field++) {
    for (size_t i = 0; i < inputs->count; i++) fields[i] = parts[i]->items[field];
    Value *own = bound != NULL && bound->kind == VALUE_STRUCT ? bound->items[field] : bound;
    result->items[field] = total_part(inputs, type->fields[field].type, fields, own);
    filled = result->items[field] != NULL;
  }
  memory_free((void *)fields);
  return value_if(filled, result);
}

static Value *total_clients(Evaluator *evaluator, Inputs *inputs, const Type *type, Value *members,
                            Value *second) {
  const Total *total = &inputs->total;
  Value *weights = NULL, *result = NULL;
  if (total->weighted) {
    weights = list_members(evaluator, second);
    if (weights == NULL) return NULL;
    Inputs plain = {{.combine = &op_add}, .count = inputs->count, .error = inputs->error};
    inputs->weights = weights->items;
    inputs->divisor =
        total_tensor(&plain, type->parameter->fields[1].type->member, weights->items, NULL);
  } else if (total->mean) {
    inputs->divisor = value_scalar(DTYPE_INT64, &(int64_t){(int64_t)inputs->count}, inputs->error);
  }
  if (!total->mean || inputs->divisor != NULL)
    result =
        total_part(inputs, type->result->member, members->items, total->secure ? second : NULL);
  value_release(inputs->divisor);
  value_release(weights);
  return value_all_equal(&placement_server, result, inputs->error);
}

Value *total_evaluate(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  bool paired = op_parameter_count(op) == 2, local = op == &op_sequence_sum;
  Value *members = local ? sequence_listed(argument, type->result, evaluator->error)
                         : list_members(evaluator, paired ? argument->items[0] : argument);
  if (members == NULL) return NULL;
  Inputs inputs = {total_of(op), .count = members->count, .error = evaluator->error};
  Value *result =
      local ? total_part(&inputs, type->result, members->items, NULL)
            : total_clients(evaluator, &inputs, type, members, paired ? argument->items[1] : NULL);
  value_release(members);
  return result;
}
