/* Elementwise operations in ONNX. */
#include <math.h>

#include "formats/onnx/translation.h"

#define NODE(...) graph_call(at->graph, __VA_ARGS__)

/* The dtype that the operation computes in. */
static DType dtype_of(const Translation *at) {
  return shape_of(at, op_parameter_count(node_called_op(at->call)) - 1)->dtype;
}

static const char *number(const Translation *at, double value) {
  return translation_number(at, dtype_of(at), value);
}

static const char *is_zero(const Translation *at, const char *x) {
  return NODE("Equal", x, number(at, 0));
}
static const char *is_negative(const Translation *at, const char *x) {
  return NODE("Less", x, number(at, 0));
}

static const char *negated(const Translation *at) { return NODE("Not", directly(at)); }

static const char *is_finite(const Translation *at) {
  return NODE("Not", NODE("Or", NODE("IsNaN", at->operands[0]), NODE("IsInf", at->operands[0])));
}

/* The rule names the operator for integers. That for bools is the same less its prefix. */
static const char *logical(const Translation *at) {
  size_t skipped = dtype_of(at) == DTYPE_BOOL ? sizeof "Bitwise" - 1 : 0;
  return NODE(at->type + skipped, at->operands[0], at->operands[1]);
}

/* ONNX Runtime's Where takes no bools. */
static const char *choose(const Translation *at) {
  if (dtype_of(at) != DTYPE_BOOL) return directly(at);
  const char *const *operands = at->operands, *first = NODE("And", operands[0], operands[1]);
  return NODE("Or", first, NODE("And", NODE("Not", operands[0]), operands[2]));
}

static const char *relu_gate(const Translation *at) {
  const char *zero = number(at, 0);
  return NODE("Where", NODE("Less", zero, at->operands[0]), at->operands[1], zero);
}

static const char *error_complement(const Translation *at) {
  const char *one = number(at, 1);
  return NODE("Sub", one, directly(at));
}

/* Scales the logarithm by what rounding 1 + x did to x. */
static const char *log_one_plus(const Translation *at) {
  const char *x = at->operands[0], *one = number(at, 1), *sum = NODE("Add", x, one);
  const char *kept = NODE("Sub", sum, one), *plain = NODE("Log", sum);
  const char *scaled = NODE("Mul", plain, NODE("Div", x, kept));
  scaled = NODE("Where", NODE("Equal", kept, x), plain, scaled);
  return NODE("Where", is_zero(at, kept), x, scaled);
}

/* Near 0, exp(x) - 1 is 2t / (1 - t), where t is tanh(x / 2). */
static const char *exp_less_one(const Translation *at) {
  const char *x = at->operands[0], *one = number(at, 1);
  const char *t = NODE("Tanh", NODE("Mul", x, number(at, 0.5))), *twice = NODE("Add", t, t);
  const char *near = NODE("Div", twice, NODE("Sub", one, t)),
             *far = NODE("Sub", NODE("Exp", x), one);
  return NODE("Where", NODE("Less", NODE("Abs", x), one), near, far);
}

/* It holds of -0 too. */
static const char *has_minus(const Translation *at, const char *x) {
  return is_negative(at, NODE("Add", x, NODE("Reciprocal", x)));
}

static const char *angle(const Translation *at) {
  const char *y = at->operands[0], *x = at->operands[1];
  /* Two zeros, or two infinities, have no quotient. */
  const char *height = NODE("Abs", y), *is_diagonal = NODE("Equal", height, NODE("Abs", x));
  const char *sign = NODE("Sign", y), *diagonal = NODE("Mul", sign, NODE("Sign", x));
  const char *near = NODE("Atan", NODE("Where", is_diagonal, diagonal, NODE("Div", y, x)));
  const char *turn = number(at, M_PI), *back = NODE("Sub", near, turn),
             *on = NODE("Add", near, turn);
  const char *far = NODE("Where", has_minus(at, y), back, on);
  return NODE("Where", has_minus(at, x), far, near);
}

/* floor_divide and modulo. ONNX's division rounds toward 0, which is one too high wherever the
 * remainder and the divisor differ in sign. */
static const char *division(const Translation *at) {
  const char *x = at->operands[0], *y = at->operands[1], *by_zero = is_zero(at, y), *quotient,
             *rest;
  bool is_whole = dtype_in(dtype_of(at), DTYPES_INTEGER);
  if (is_whole) {
    y = NODE("Add", y, cast_to_result(at, by_zero));
    quotient = NODE("Div", x, y);
    rest = NODE("Sub", x, NODE("Mul", quotient, y));
  } else {
    rest = NODE("Mod", x, y);
    graph_set_integer(at->graph, "fmod", 1);
    quotient = NODE("Round", NODE("Div", NODE("Sub", x, rest), y));
  }
  const char *is_inexact = NODE("Not", is_zero(at, rest)), *is_below = is_negative(at, rest);
  const char *is_high = NODE("And", is_inexact, NODE("Xor", is_below, is_negative(at, y)));
  if (node_called_op(at->call) == &op_modulo)
    return NODE("Where", is_high, NODE("Add", rest, y), rest);
  quotient = NODE("Sub", quotient, cast_to_result(at, is_high));
  return NODE("Where", by_zero, is_whole ? number(at, 0) : NODE("Div", x, y), quotient);
}

/* clang-format off */
const Rule elementwise_rules[] = {
    {&op_negate, "Neg", directly}, {&op_abs, "Abs", directly}, {&op_sign, "Sign", directly},
    {&op_relu, "Relu", directly}, {&op_exp, "Exp", directly}, {&op_log, "Log", directly},
    {&op_sqrt, "Sqrt", directly}, {&op_tanh, "Tanh", directly}, {&op_sin, "Sin", directly},
    {&op_cos, "Cos", directly}, {&op_sigmoid, "Sigmoid", directly}, {&op_add, "Add", directly},
    {&op_floor, "Floor", directly}, {&op_round, "Round", directly}, {&op_power, "Pow", directly},
    {&op_subtract, "Sub", directly}, {&op_multiply, "Mul", directly}, {&op_less, "Less", directly},
    {&op_divide, "Div", directly}, {&op_minimum, "Min", directly}, {&op_maximum, "Max", directly},
    {&op_equal, "Equal", directly}, {&op_not_equal, "Equal", negated},
    {&op_less_equal, "LessOrEqual", directly}, {&op_logical_not, "Not", directly},
    {&op_logical_and, "BitwiseAnd", logical}, {&op_logical_or, "BitwiseOr", logical},
    {&op_logical_xor, "BitwiseXor", logical}, {&op_select, "Where", choose},
    {&op_relu_gate, NULL, relu_gate}, {&op_is_finite, NULL, is_finite}, {&op_erf, "Erf", directly},
    {&op_erfc, "Erf", error_complement}, {&op_log1p, NULL, log_one_plus},
    {&op_expm1, NULL, exp_less_one}, {&op_atan2, NULL, angle}, {&op_floor_divide, NULL, division},
    {&op_modulo, NULL, division}, {0}};
/* clang-format on */
