/* Operations that work element by element, with broadcasting. */
#include <math.h>

#include "ops/tensor/rules.h"

/* NumPy's rules. An unknown size that meets a known one other than 1 can only give that one. */
static bool stretch(Shape *result, const Shape *operand) {
  if (result->rank == UNKNOWN || operand->rank == UNKNOWN) {
    *result = (Shape){.rank = UNKNOWN};
    return true;
  }
  Shape shorter = operand->rank > result->rank ? *result : *operand;
  if (operand->rank > result->rank) *result = *operand;
  for (int axis = 0; axis < shorter.rank; axis++) {
    int64_t *size = &result->dims[result->rank - shorter.rank + axis], other = shorter.dims[axis];
    if (other == 1) continue;
    if (*size != 1 && !sizes_agree(*size, other)) return false;
    *size = *size == 1 ? other : size_known(*size, other);
  }
  return true;
}

static bool gives_bool(ElementFunction function) {
  return function == ELEMENT_IS_FINITE ||
         (function >= ELEMENT_EQUAL && function <= ELEMENT_LESS_EQUAL);
}

static bool elementwise_shape(const TensorCall *call, Shape *result, Error *error) {
  const Op *op = call->op;
  size_t count = op_parameter_count(op), first = op == &op_select ? 1 : 0;
  if (first == 1 && !check_dtype(call, 0, DTYPES_BOOL, error)) return false;
  for (size_t i = first + 1; i < count; i++)
    if (!check_same_dtype(call, first, i, error)) return false;
  if (!check_dtype(call, first, op->dtypes, error)) return false;
  *result = call->shapes[0];
  for (size_t i = 1; i < count; i++) {
    Shape before = *result;
    if (stretch(result, &call->shapes[i])) continue;
    before.dtype = call->shapes[i - 1].dtype;
    rule_error(call, "shape", error, "cannot broadcast %s and %s together",
               shape_label(&before).text, LABEL(call, i));
    return fail_hint(error, "sizes are paired from the last axis, and must be equal or 1; "
                            "insert_axes adds an axis of size 1");
  }
  result->dtype = gives_bool(op->element) ? DTYPE_BOOL : call->shapes[first].dtype;
  return true;
}

static void elementwise_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  size_t count = op_parameter_count(call->op);
  ElementLoop *loop = element_loop(call->op->element, call->shapes[count - 1].dtype);
  prepare_loop(call, result, loop, count, kernel);
}

/* ---- Gradients ---- */

static const Node *number(const Backward *backward, double value) {
  return build_scalar(backward->builder, backward->result->type->shape.dtype, value);
}

static bool is_float_literal(const Node *node, double *value) {
  if (node == NULL || node->kind != NODE_LITERAL || !node_is_scalar(node)) return false;
  const Value *scalar = node->literal.value;
  if (!dtype_in(scalar->dtype, DTYPES_FLOAT)) return false;
  *value = scalar->dtype == DTYPE_FLOAT32 ? *(float *)scalar->data : *(double *)scalar->data;
  return true;
}

/* The cotangent times a factor. */
static const Node *scaled(const Backward *backward, const Node *factor) {
  double value;
  if (is_float_literal(backward->cotangent, &value) && value == 1) return factor;
  return call_op(backward->builder, &op_multiply, backward->cotangent, factor);
}

/* Whether broadcasting with `other` may make the operand larger. */
static bool may_stretch(const Node *operand, const Node *other) {
  const Shape *own = &operand->type->shape, *shape = &other->type->shape;
  if (operand == other || shape->rank == 0) return false;
  if (shape->rank == UNKNOWN || shape->rank > own->rank) return true;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] != 1 && (own->dims[own->rank - shape->rank + axis] == 1 ||
                                   own->dims[own->rank - shape->rank + axis] == UNKNOWN))
      return true;
  return false;
}

/* Whether a contribution that was made from a scalar cotangent may be smaller than the result. */
static bool may_be_smaller(const Backward *backward, size_t count, const Node *contribution) {
  if (!node_is_scalar(backward->cotangent) || !may_stretch(contribution, backward->result))
    return false;
  /* If one tensor alone gives the result its sizes, so it does whatever is not a scalar. */
  const Node *tensor = NULL;
  for (size_t i = 0; i < count; i++) {
    const Node *operand = backward->operands[i];
    if (node_is_scalar(operand)) continue;
    if (tensor != NULL && operand != tensor) return true;
    tensor = operand;
  }
  return node_is_scalar(contribution);
}

/* Brings a contribution to the operand's shape, unless a scalar can stand for it. */
static const Node *to_operand(const Backward *backward, size_t operand, size_t count,
                              const Node *contribution) {
  if (contribution == NULL) return NULL;
  Builder *builder = backward->builder;
  const Node *own = backward->operands[operand];
  bool stretched = false;
  for (size_t i = 0; i < count; i++) stretched |= may_stretch(own, backward->operands[i]);
  if (!stretched && node_is_scalar(contribution)) return contribution;
  if (may_be_smaller(backward, count, contribution))
    contribution = call_op(builder, &op_broadcast_like, contribution, backward->result);
  return stretched ? call_op(builder, &op_sum_like, contribution, own) : contribution;
}

static const Node *unary_contribution(const Backward *backward, ElementFunction function) {
  Builder *builder = backward->builder;
  const Node *x = backward->operands[0], *y = backward->result, *cotangent = backward->cotangent;
  switch (function) {
  case ELEMENT_NEGATE: return call_op(builder, &op_negate, cotangent);
  case ELEMENT_ABS: return scaled(backward, call_op(builder, &op_sign, x));
  case ELEMENT_RELU: return call_op(builder, &op_relu_gate, y, cotangent);
  case ELEMENT_EXP: return scaled(backward, y);
  case ELEMENT_LOG: return call_op(builder, &op_divide, cotangent, x);
  case ELEMENT_SQRT:
    return call_op(builder, &op_divide, scaled(backward, number(backward, 0.5)), y);
  case ELEMENT_TANH: {
    const Node *square = call_op(builder, &op_multiply, y, y);
    return scaled(backward, call_op(builder, &op_subtract, number(backward, 1), square));
  }
  case ELEMENT_SIGMOID: {
    const Node *rest = call_op(builder, &op_subtract, number(backward, 1), y);
    return scaled(backward, call_op(builder, &op_multiply, y, rest));
  }
  case ELEMENT_SIN: return scaled(backward, call_op(builder, &op_cos, x));
  case ELEMENT_LOG1P:
    return call_op(builder, &op_divide, cotangent,
                   call_op(builder, &op_add, x, number(backward, 1)));
  case ELEMENT_EXPM1: return scaled(backward, call_op(builder, &op_exp, x));
  case ELEMENT_ERF:
  case ELEMENT_ERFC: {
    double slope = function == ELEMENT_ERF ? M_2_SQRTPI : -M_2_SQRTPI;
    const Node *exponent = call_op(builder, &op_negate, call_op(builder, &op_multiply, x, x));
    return call_op(builder, &op_multiply, scaled(backward, number(backward, slope)),
                   call_op(builder, &op_exp, exponent));
  }
  case ELEMENT_LOG_GAMMA: return scaled(backward, call_op(builder, &op_digamma, x));
  case ELEMENT_DIGAMMA: return scaled(backward, call_op(builder, &op_trigamma, x));
  case ELEMENT_TRIGAMMA:
    return scaled(backward, call_op(builder, &op_polygamma, number(backward, 2), x));
  default: return call_op(builder, &op_negate, scaled(backward, call_op(builder, &op_sin, x)));
  }
}

static const Node *power_contribution(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *x = backward->operands[0], *y = backward->operands[1];
  const Node *zero = number(backward, 0), *one = number(backward, 1), *lower;
  /* Where x is 0, a base of 1 in its place gives the limit, and not 0 times infinity. */
  const Node *at_zero = call_op(builder, &op_equal, x, zero);
  if (operand == 1) {
    const Node *slope = call_op(builder, &op_log, call_op(builder, &op_select, at_zero, one, x));
    return scaled(backward, call_op(builder, &op_multiply, backward->result, slope));
  }
  double exponent;
  if (!is_float_literal(y, &exponent)) {
    const Node *flat = call_op(builder, &op_equal, y, zero);
    flat = call_op(builder, &op_logical_and, at_zero, flat);
    const Node *base = call_op(builder, &op_select, flat, one, x);
    lower = call_op(builder, &op_power, base, call_op(builder, &op_subtract, y, one));
  } else if (exponent == 0) {
    return NULL;
  } else {
    lower = exponent == 2 ? x : call_op(builder, &op_power, x, number(backward, exponent - 1));
  }
  return call_op(builder, &op_multiply, scaled(backward, y), lower);
}

/* The angle has no slope at the origin, where its gradient is 0. */
static const Node *angle_contribution(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *y = backward->operands[0], *x = backward->operands[1];
  const Node *square = call_op(builder, &op_add, call_op(builder, &op_multiply, x, x),
                               call_op(builder, &op_multiply, y, y));
  const Node *at_origin = call_op(builder, &op_equal, square, number(backward, 0));
  square = call_op(builder, &op_select, at_origin, number(backward, 1), square);
  const Node *side = operand == 0 ? x : call_op(builder, &op_negate, y);
  return scaled(backward, call_op(builder, &op_divide, side, square));
}

/* The winner takes the cotangent, and a tie shares it. */
static const Node *extreme_contribution(const Backward *backward, const Node *low,
                                        const Node *high) {
  Builder *builder = backward->builder;
  const Node *tie = call_op(builder, &op_equal, low, high);
  const Node *half = scaled(backward, number(backward, 0.5));
  const Node *otherwise = call_op(builder, &op_select, tie, half, number(backward, 0));
  return call_op(builder, &op_select, call_op(builder, &op_less, low, high), backward->cotangent,
                 otherwise);
}

static const Node *binary_contribution(const Backward *backward, ElementFunction function,
                                       size_t operand) {
  Builder *builder = backward->builder;
  const Node *x = backward->operands[0], *y = backward->operands[1];
  const Node *own = backward->operands[operand], *other = backward->operands[1 - operand];
  const Node *cotangent = backward->cotangent;
  switch (function) {
  case ELEMENT_ADD: return cotangent;
  case ELEMENT_SUBTRACT: return operand == 0 ? cotangent : call_op(builder, &op_negate, cotangent);
  case ELEMENT_MULTIPLY: return scaled(backward, other);
  case ELEMENT_DIVIDE:
    if (operand == 0) return call_op(builder, &op_divide, cotangent, y);
    return call_op(builder, &op_negate,
                   call_op(builder, &op_divide, scaled(backward, backward->result), y));
  case ELEMENT_MODULO:
    if (operand == 0) return cotangent;
    return call_op(builder, &op_negate, scaled(backward, call_op(builder, &op_floor_divide, x, y)));
  case ELEMENT_POWER: return power_contribution(backward, operand);
  case ELEMENT_ATAN2: return angle_contribution(backward, operand);
  case ELEMENT_POLYGAMMA: {
    if (operand == 0) return NULL;
    const Node *next = call_op(builder, &op_add, x, number(backward, 1));
    return scaled(backward, call_op(builder, &op_polygamma, next, y));
  }
  case ELEMENT_MINIMUM: return extreme_contribution(backward, own, other);
  case ELEMENT_MAXIMUM: return extreme_contribution(backward, other, own);
  default: return operand == 0 ? NULL : call_op(builder, &op_relu_gate, x, cotangent);
  }
}

static const Node *elementwise_gradient(const Backward *backward, size_t operand) {
  ElementFunction function = backward->op->element;
  size_t count = op_parameter_count(backward->op);
  const Node *contribution;
  if (count == 1) {
    contribution = unary_contribution(backward, function);
  } else if (count == 2) {
    contribution = binary_contribution(backward, function, operand);
  } else {
    const Node *zero = number(backward, 0), *cotangent = backward->cotangent;
    contribution = call_op(backward->builder, &op_select, backward->operands[0],
                           operand == 1 ? cotangent : zero, operand == 1 ? zero : cotangent);
  }
  return to_operand(backward, operand, count, contribution);
}

/* ---- Operations ---- */

#define ROW(row, function, set, rule, text, ...)                                                   \
  const Op op_##row = {.name = #row,                                                               \
                       .summary = (text),                                                          \
                       .build = build_elementwise,                                                 \
                       .shape = elementwise_shape,                                                 \
                       .prepare = elementwise_prepare,                                             \
                       .element = ELEMENT_##function,                                              \
                       .dtypes = (set),                                                            \
                       .gradient = (rule),                                                         \
                       __VA_ARGS__}
#define UNARY(row, function, set, rule, text)                                                      \
  ROW(row, function, set, rule, text, .parameters = {VALUE("x")})
#define BINARY(row, function, set, rule, text)                                                     \
  ROW(row, function, set, rule, text, .parameters = {VALUE("x"), VALUE("y")})

#define SMOOTH elementwise_gradient
#define FLAT NULL
enum { REAL = DTYPES_INTEGER | DTYPES_FLOAT, BITS = DTYPES_INTEGER | DTYPES_BOOL };

UNARY(negate, NEGATE, DTYPES_NUMBER, SMOOTH, "Gives -x.");
UNARY(abs, ABS, REAL, SMOOTH, "Gives the absolute value, whose gradient at 0 is 0.");
UNARY(sign, SIGN, REAL, FLAT, "Gives -1, 0 or 1.");
UNARY(relu, RELU, DTYPES_FLOAT, SMOOTH, "Gives the larger of x and 0; its gradient at 0 is 0.");
UNARY(exp, EXP, DTYPES_FLOAT, SMOOTH, "Gives e to the power x.");
UNARY(log, LOG, DTYPES_FLOAT, SMOOTH, "Gives the natural logarithm.");
UNARY(sqrt, SQRT, DTYPES_FLOAT, SMOOTH, "Gives the square root.");
UNARY(tanh, TANH, DTYPES_FLOAT, SMOOTH, "Gives the hyperbolic tangent.");
UNARY(sigmoid, SIGMOID, DTYPES_FLOAT, SMOOTH, "Gives 1 / (1 + exp(-x)).");
UNARY(sin, SIN, DTYPES_FLOAT, SMOOTH, "Gives the sine of an angle in radians.");
UNARY(cos, COS, DTYPES_FLOAT, SMOOTH, "Gives the cosine of an angle in radians.");
UNARY(log1p, LOG1P, DTYPES_FLOAT, SMOOTH, "Gives log(1 + x), accurately for small x.");
UNARY(expm1, EXPM1, DTYPES_FLOAT, SMOOTH, "Gives exp(x) - 1, accurately for small x.");
UNARY(erf, ERF, DTYPES_FLOAT, SMOOTH, "Gives the error function, accurately for small x.");
UNARY(erfc, ERFC, DTYPES_FLOAT, SMOOTH, "Gives the complementary error function.");
UNARY(log_gamma, LOG_GAMMA, DTYPES_FLOAT, SMOOTH,
      "Gives the logarithm of the gamma function's absolute value.");
UNARY(digamma, DIGAMMA, DTYPES_FLOAT, SMOOTH, "Gives the derivative of log_gamma.");
UNARY(trigamma, TRIGAMMA, DTYPES_FLOAT, SMOOTH, "Gives the derivative of digamma.");
UNARY(floor, FLOOR, DTYPES_FLOAT, FLAT, "Rounds down.");
UNARY(round, ROUND, DTYPES_FLOAT, FLAT, "Rounds to a whole number; halves go to the even one.");
UNARY(is_finite, IS_FINITE, DTYPES_FLOAT, FLAT, "Tells whether x is neither infinite nor NaN.");
UNARY(logical_not, NOT, DTYPES_BOOL, FLAT, "Swaps true and false.");

BINARY(add, ADD, DTYPES_NUMBER, SMOOTH, "Gives x + y; integers wrap.");
BINARY(subtract, SUBTRACT, DTYPES_NUMBER, SMOOTH, "Gives x - y; integers wrap.");
BINARY(multiply, MULTIPLY, DTYPES_NUMBER, SMOOTH, "Gives x * y; integers wrap.");
BINARY(divide, DIVIDE, DTYPES_INEXACT, SMOOTH, "Gives x / y, for floats.");
BINARY(floor_divide, FLOOR_DIVIDE, REAL, FLAT,
       "Divides and rounds down; an integer divisor of 0 gives 0.");
BINARY(modulo, MODULO, REAL, SMOOTH, "Gives what floor_divide leaves over, with the sign of y.");
BINARY(power, POWER, DTYPES_FLOAT, SMOOTH, "Gives x to the power y.");
BINARY(minimum, MINIMUM, DTYPES_ORDERED, SMOOTH, "Gives the smaller; a tie shares the gradient.");
BINARY(maximum, MAXIMUM, DTYPES_ORDERED, SMOOTH, "Gives the larger; a tie shares the gradient.");
BINARY(equal, EQUAL, DTYPES_ALL, FLAT, "Tells whether x equals y.");
BINARY(not_equal, NOT_EQUAL, DTYPES_ALL, FLAT, "Tells whether x differs from y.");
BINARY(less, LESS, DTYPES_ORDERED, FLAT, "Tells whether x is below y.");
BINARY(less_equal, LESS_EQUAL, DTYPES_ORDERED, FLAT, "Tells whether x is at most y.");
BINARY(logical_and, AND, BITS, FLAT, "Tells whether both hold; on integers, bit by bit.");
BINARY(logical_or, OR, BITS, FLAT, "Tells whether either holds; on integers, bit by bit.");
BINARY(logical_xor, XOR, BITS, FLAT, "Tells whether exactly one holds; on integers, bit by bit.");

ROW(atan2, ATAN2, DTYPES_FLOAT, SMOOTH, "Gives the angle of the point (x, y), from -pi to pi.",
    .parameters = {VALUE("y"), VALUE("x")});
ROW(incomplete_gamma, UPPER_GAMMA, DTYPES_FLOAT, FLAT,
    "Gives the regularised upper incomplete gamma function, which falls from 1 to 0.",
    .parameters = {VALUE("a"), VALUE("x")});
ROW(incomplete_beta, INCOMPLETE_BETA, DTYPES_FLOAT, FLAT,
    "Gives the regularised incomplete beta function, which rises from 0 to 1.",
    .parameters = {VALUE("a"), VALUE("b"), VALUE("x")});
ROW(polygamma, POLYGAMMA, DTYPES_FLOAT, SMOOTH, "Gives digamma's derivative of that order.",
    .parameters = {VALUE("order"), VALUE("x")}, .internal = true);
ROW(relu_gate, RELU_GATE, DTYPES_FLOAT, SMOOTH, "Gives x where the gate is above 0, and else 0.",
    .parameters = {VALUE("gate"), VALUE("x")}, .internal = true);
ROW(select, SELECT, DTYPES_ALL, SMOOTH, "Gives x where the condition holds, and else y.",
    .parameters = {VALUE("condition"), VALUE("x"), VALUE("y")});
