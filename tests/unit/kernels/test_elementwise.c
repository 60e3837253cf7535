#include <float.h>
#include <stdio.h>

#include "kernels/elementwise.h"
#include "trial.h"

static double plain_function(ElementFunction function, double a, double b, double c) {
  switch (function) {
  case ELEMENT_NEGATE: return -a;
  case ELEMENT_ABS: return fabs(a);
  case ELEMENT_SIGN: return isnan(a) ? a : (a > 0) - (a < 0);
  case ELEMENT_RELU: return a < 0 ? 0 : a;
  case ELEMENT_EXP: return exp(a);
  case ELEMENT_LOG: return log(a);
  case ELEMENT_SQRT: return sqrt(a);
  case ELEMENT_TANH: return tanh(a);
  case ELEMENT_SIGMOID: return 1 / (1 + exp(-a));
  case ELEMENT_SIN: return sin(a);
  case ELEMENT_COS: return cos(a);
  case ELEMENT_LOG1P: return log1p(a);
  case ELEMENT_EXPM1: return expm1(a);
  case ELEMENT_ERF: return erf(a);
  case ELEMENT_ERFC: return erfc(a);
  case ELEMENT_FLOOR: return floor(a);
  case ELEMENT_ROUND: return rint(a);
  case ELEMENT_IS_FINITE: return isfinite(a) != 0;
  case ELEMENT_ADD: return a + b;
  case ELEMENT_SUBTRACT: return a - b;
  case ELEMENT_MULTIPLY: return a * b;
  case ELEMENT_DIVIDE: return a / b;
  case ELEMENT_POWER: return isnan(a) || isnan(b) ? NAN : pow(a, b);
  case ELEMENT_ATAN2: return atan2(a, b);
  case ELEMENT_MINIMUM: return isnan(a) || isnan(b) ? NAN : fmin(a, b);
  case ELEMENT_MAXIMUM: return isnan(a) || isnan(b) ? NAN : fmax(a, b);
  case ELEMENT_RELU_GATE: return a > 0 ? b : 0;
  case ELEMENT_EQUAL: return a == b;
  case ELEMENT_NOT_EQUAL: return a != b;
  case ELEMENT_LESS: return a < b;
  case ELEMENT_LESS_EQUAL: return a <= b;
  case ELEMENT_SELECT: return a != 0 ? b : c;
  case ELEMENT_MULTIPLY_ADD: return c + a * b;
  case ELEMENT_MULTIPLY_SUBTRACT: return c - a * b;
  default: return a;
  }
}

static int arity(ElementFunction function) {
  return 1 + (function >= ELEMENT_ADD) + (function >= ELEMENT_SELECT);
}

static bool gives_bool(ElementFunction function) {
  return function == ELEMENT_IS_FINITE ||
         (function >= ELEMENT_EQUAL && function <= ELEMENT_LESS_EQUAL);
}

typedef struct {
  ElementFunction function;
  unsigned repeated;
  bool in_place;
} Subject;

/* Bools pass through the last bytes of the scratch space. */
static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  const Subject *subject = trial->subject;
  size_t count = trial->out_count;
  const void *sources[] = {operands[0], operands[1], operands[2]};
  char *end = (char *)trial_scratch(count + 64) + (count + 127) / 64 * 64;
  int last = arity(subject->function) - 1;
  if (subject->in_place && !(subject->repeated >> last & 1))
    sources[last] = memcpy(out, sources[last], count * dtype_size(dtype));
  if (subject->function == ELEMENT_SELECT) {
    cast_loop(dtype, DTYPE_BOOL)(trial->counts[0], end - trial->counts[0], operands, 0);
    sources[0] = end - trial->counts[0];
  }
  void *result = gives_bool(subject->function) ? end - count : out;
  element_loop(subject->function, dtype)(count, result, sources, subject->repeated);
  if (result != out) cast_loop(DTYPE_BOOL, dtype)(count, out, (const void *[]){result}, 0);
}

static double any_number(void) {
  static const float special[] = {0,       0.5F,     1,         1.5F,          2.5F,        88.7F,
                                  88.8F,   100,      104.5F,    0x1p23F - .5F, 0x1p23F + 1, FLT_MAX,
                                  FLT_MIN, INFINITY, 0x1p-140F, FLT_TRUE_MIN,  NAN};
  double size = pick(4) == 0 ? special[pick(COUNT_OF(special))]
                             : ldexp((double)pick(1 << 24), (int)pick(24) - 40);
  return pick(2) ? size : -size;
}

static void check(Subject subject, size_t count) {
  ElementFunction function = subject.function;
  bool fused = function >= ELEMENT_MULTIPLY_ADD;
  bool rounds = function == ELEMENT_POWER || function == ELEMENT_ATAN2 ||
                (function >= ELEMENT_EXP && function <= ELEMENT_ERFC);
  Trial trial = {.subject = &subject,
                 .run = run,
                 .out_count = count,
                 .absolute = 2 * fused,
                 .relative = 3 * rounds};
  for (int i = 0; i < arity(function); i++) trial.counts[i] = subject.repeated >> i & 1 ? 1 : count;
  snprintf(trial.label, sizeof trial.label, "function %d, count %zu, repeated %u", function, count,
           subject.repeated);
  trial_start(&trial);
  for (int i = 0; i < arity(function) && !fused; i++)
    for (size_t at = 0; at < trial.counts[i]; at++) trial.operands[i][at] = any_number();
  for (size_t at = 0; function == ELEMENT_SELECT && at < trial.counts[0]; at++)
    trial.operands[0][at] = (double)pick(2);
  for (size_t at = 0; at < count; at++) {
    double values[TRIAL_OPERANDS] = {0};
    for (int i = 0; i < arity(function); i++)
      values[i] = trial.operands[i][subject.repeated >> i & 1 ? 0 : at];
    trial.expected[at] = plain_function(function, values[0], values[1], values[2]);
  }
  trial_check(&trial);
}

/* Other tests hold these against NumPy and SciPy. */
static bool has_no_plain_form(ElementFunction function) {
  return function == ELEMENT_FLOOR_DIVIDE || function == ELEMENT_MODULO ||
         (function >= ELEMENT_LOG_GAMMA && function <= ELEMENT_TRIGAMMA) ||
         function == ELEMENT_POLYGAMMA || function == ELEMENT_UPPER_GAMMA ||
         function == ELEMENT_INCOMPLETE_BETA;
}

Test(kernels, float_functions_at_every_length) {
  for (ElementFunction function = ELEMENT_COPY; function < ELEMENT_FUNCTION_COUNT; function++) {
    if (element_loop(function, DTYPE_FLOAT32) == NULL || has_no_plain_form(function)) continue;
    for (size_t count = 0; count <= 140; count++)
      check((Subject){function, pick(1 << arity(function)), pick(2)}, count);
    check((Subject){function, 0, false}, 20000);
  }
}

Test(kernels, functions_exist_for_just_the_dtypes_they_name) {
  enum { REAL = DTYPES_INTEGER | DTYPES_FLOAT, WHOLE = DTYPES_INTEGER | DTYPES_BOOL };
  static const unsigned sets[ELEMENT_FUNCTION_COUNT] = {[ELEMENT_COPY] = DTYPES_ALL,
                                                        [ELEMENT_NEGATE] = DTYPES_NUMBER,
                                                        [ELEMENT_ABS] = REAL,
                                                        [ELEMENT_SIGN] = REAL,
                                                        [ELEMENT_NOT] = DTYPES_BOOL,
                                                        [ELEMENT_ADD] = DTYPES_NUMBER,
                                                        [ELEMENT_SUBTRACT] = DTYPES_NUMBER,
                                                        [ELEMENT_MULTIPLY] = DTYPES_NUMBER,
                                                        [ELEMENT_DIVIDE] = DTYPES_INEXACT,
                                                        [ELEMENT_FLOOR_DIVIDE] = REAL,
                                                        [ELEMENT_MODULO] = REAL,
                                                        [ELEMENT_MINIMUM] = DTYPES_ORDERED,
                                                        [ELEMENT_MAXIMUM] = DTYPES_ORDERED,
                                                        [ELEMENT_EQUAL] = DTYPES_ALL,
                                                        [ELEMENT_NOT_EQUAL] = DTYPES_ALL,
                                                        [ELEMENT_LESS] = DTYPES_ORDERED,
                                                        [ELEMENT_LESS_EQUAL] = DTYPES_ORDERED,
                                                        [ELEMENT_AND] = WHOLE,
                                                        [ELEMENT_OR] = WHOLE,
                                                        [ELEMENT_XOR] = WHOLE,
                                                        [ELEMENT_SELECT] = DTYPES_ALL};
  for (ElementFunction function = ELEMENT_COPY; function < ELEMENT_FUNCTION_COUNT; function++)
    for (DType dtype = 0; dtype <= DTYPE_LIMIT; dtype++)
      cr_assert_eq(element_loop(function, dtype) != NULL,
                   dtype_in(dtype, sets[function] != 0 ? sets[function] : DTYPES_FLOAT),
                   "function %d, dtype %d", function, dtype);
}

static void run_broadcast(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Shape shapes[4];
  memcpy(shapes, trial->subject, sizeof shapes);
  for (int i = 0; i < 4; i++) shapes[i].dtype = dtype;
  Broadcast broadcast;
  broadcast_prepare(&broadcast, element_loop(ELEMENT_MULTIPLY_SUBTRACT, dtype), &shapes[3],
                    (const Shape *[]){&shapes[0], &shapes[1], &shapes[2]}, 3);
  broadcast_run(&broadcast, out, operands);
}

static size_t stretched_index(const Shape *operand, const Shape *out, size_t index) {
  size_t at = 0, step = 1;
  for (int back = 1; back <= operand->rank; back++) {
    size_t extent = (size_t)out->dims[out->rank - back];
    if (operand->dims[operand->rank - back] != 1) at += index % extent * step;
    step *= (size_t)operand->dims[operand->rank - back];
    index /= extent;
  }
  return at;
}

Test(kernels, broadcasting_follows_numpy) {
  static const int64_t extents[] = {1, 1, 2, 2, 3, 3, 5, 6, 10, 17, 40, 0};
  for (int round = 0; round < 600; round++) {
    Shape shapes[4] = {[3] = {.rank = (int)pick(5)}}, *out = &shapes[3];
    for (int axis = 0; axis < out->rank; axis++) out->dims[axis] = extents[pick(COUNT_OF(extents))];
    Trial trial = {.label = "broadcast", .subject = shapes, .run = run_broadcast, .absolute = 2};
    trial.out_count = shape_elements(out);
    for (int i = 0; i < 3; i++) {
      shapes[i].rank = pick(2) ? out->rank : (int)pick(out->rank + 1);
      for (int back = 1; back <= shapes[i].rank; back++)
        shapes[i].dims[shapes[i].rank - back] = pick(4) ? out->dims[out->rank - back] : 1;
      trial.counts[i] = shape_elements(&shapes[i]);
    }
    trial_start(&trial);
    for (size_t at = 0; at < trial.out_count; at++) {
      double values[3];
      for (int i = 0; i < 3; i++)
        values[i] = trial.operands[i][stretched_index(&shapes[i], out, at)];
      trial.expected[at] = values[2] - values[0] * values[1];
    }
    trial_check(&trial);
  }
}
