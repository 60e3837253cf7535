/* Elementwise functions of floats. */
#include "kernels/vector/error_function.h"

INLINE Vector sigmoid(Vector x) {
  Vector small = exponential(-absolute(x));
  return choose(x < 0, small, splat(1)) / (1 + small);
}

/* From this size up every float is whole, so adding it rounds. */
INLINE Vector nearest_whole(Vector x) {
  Vector large = splat(sizeof(Real) == sizeof(float) ? 0x1p23F : 0x1p52F), size = absolute(x);
  return with_sign_of(choose(size < large, size + large - large, size), x);
}

INLINE Vector whole_below(Vector x) {
  Vector nearest = nearest_whole(x);
  return choose(nearest > x, nearest - 1, nearest);
}

INLINE Vector sign(Vector x) { return choose(absolute(x) > 0, with_sign_of(splat(1), x), x); }

typedef Vector Formula(Vector a, Vector b, Vector c);

/* Where a loop has bools in place of floats. Formulas see them as masks. */
typedef enum { FLOATS, GIVES_BOOL, TAKES_BOOL } Form;

INLINE Vector read_operand(const void *operand, bool is_bool, size_t at, size_t count) {
  if (is_bool) return (Vector)load_truths((const uint8_t *)operand + at, count);
  const Real *source = (const Real *)operand + at;
  return count == LANES ? load(source) : load_part(source, first_lanes(count));
}

INLINE Vector repeat_operand(const void *operand, bool is_bool) {
  if (is_bool) return (Vector)((Bits){0} - *(const uint8_t *)operand);
  return splat(*(const Real *)operand);
}

INLINE void write_result(void *out, Form form, size_t at, size_t count, Vector value) {
  if (form == GIVES_BOOL)
    store_truths((uint8_t *)out + at, count, (Bits)value);
  else if (count == LANES)
    store((Real *)out + at, value);
  else if (count == 1)
    ((Real *)out)[at] = value[0]; /* the next load can take this straight from the store */
  else
    store_part((Real *)out + at, first_lanes(count), value);
}

INLINE void run_vectors(Formula *formula, int arity, Form form, size_t count, void *out,
                        const void *const *sources, Vector *values, unsigned repeated) {
  _Pragma("GCC unroll 2") for (size_t at = 0; at < count; at += LANES) {
    UNROLLED for (int i = 0; i < arity; i++) {
      if (!(repeated >> i & 1))
        values[i] = read_operand(sources[i], i == 0 && form == TAKES_BOOL, at, LANES);
    }
    write_result(out, form, at, LANES, formula(values[0], values[1], values[2]));
  }
}

INLINE void run_loop(Formula *formula, int arity, Form form, size_t count, void *out,
                     const void *const *operands, unsigned repeated) {
  if (count == 0) return;
  if (count == 1) repeated = ~0U;
  const void *sources[3] = {0};
  Vector values[3] = {{0}};
  UNROLLED for (int i = 0; i < arity; i++) {
    sources[i] = operands[i];
    values[i] = repeat_operand(sources[i], i == 0 && form == TAKES_BOOL);
  }
  /* As constants, the commonest patterns leave no test in the loop. */
  size_t at = count - count % LANES;
  unsigned scalars = form == TAKES_BOOL ? 5 : 1;
  if (arity > 1 && repeated == 0)
    run_vectors(formula, arity, form, at, out, sources, values, 0);
  else if (arity > 1 && repeated == scalars)
    run_vectors(formula, arity, form, at, out, sources, values, scalars);
  else if (arity > 1 && repeated == 2)
    run_vectors(formula, arity, form, at, out, sources, values, 2);
  else
    run_vectors(formula, arity, form, at, out, sources, values, repeated);
  if (at == count) return;
  UNROLLED for (int i = 0; i < arity; i++) {
    if (!(repeated >> i & 1))
      values[i] = read_operand(sources[i], i == 0 && form == TAKES_BOOL, at, count - at);
  }
  write_result(out, form, at, count - at, formula(values[0], values[1], values[2]));
}

#define EACH_LOOP(X)                                                                               \
  X(COPY, 1, FLOATS, a)                                                                            \
  X(NEGATE, 1, FLOATS, -a)                                                                         \
  X(ABS, 1, FLOATS, absolute(a))                                                                   \
  X(SIGN, 1, FLOATS, sign(a))                                                                      \
  X(RELU, 1, FLOATS, greater_of(splat(0), a))                                                      \
  X(EXP, 1, FLOATS, exponential(a))                                                                \
  X(LOG, 1, FLOATS, logarithm(a))                                                                  \
  X(SQRT, 1, FLOATS, square_root(a))                                                               \
  X(TANH, 1, FLOATS, hyperbolic_tangent(a))                                                        \
  X(SIGMOID, 1, FLOATS, sigmoid(a))                                                                \
  X(ERF, 1, FLOATS, error_function(a))                                                             \
  X(FLOOR, 1, FLOATS, whole_below(a))                                                              \
  X(ROUND, 1, FLOATS, nearest_whole(a))                                                            \
  X(IS_FINITE, 1, GIVES_BOOL, absolute(a) < (Real)INFINITY)                                        \
  X(ADD, 2, FLOATS, a + b)                                                                         \
  X(SUBTRACT, 2, FLOATS, a - b)                                                                    \
  X(MULTIPLY, 2, FLOATS, (a * b))                                                                  \
  X(DIVIDE, 2, FLOATS, a / b)                                                                      \
  X(MINIMUM, 2, FLOATS, minimum(a, b))                                                             \
  X(MAXIMUM, 2, FLOATS, maximum(a, b))                                                             \
  X(RELU_GATE, 2, FLOATS, (a > 0) & (Bits)b)                                                       \
  X(EQUAL, 2, GIVES_BOOL, a == b)                                                                  \
  X(NOT_EQUAL, 2, GIVES_BOOL, a != b)                                                              \
  X(LESS, 2, GIVES_BOOL, a < b)                                                                    \
  X(LESS_EQUAL, 2, GIVES_BOOL, a <= b)                                                             \
  X(SELECT, 3, TAKES_BOOL, choose((Bits)a, b, c))                                                  \
  X(MULTIPLY_ADD, 3, FLOATS, multiply_add(a, b, c))                                                \
  X(MULTIPLY_SUBTRACT, 3, FLOATS, multiply_add(-a, b, c))

#define DEFINE_LOOP(function, arity, form, value)                                                  \
  static inline Vector formula_##function(Vector a, Vector b, Vector c) {                          \
    (void)b, (void)c;                                                                              \
    return (Vector)(value);                                                                        \
  }                                                                                                \
  static void loop_##function(size_t count, void *out, const void *const *operands,                \
                              unsigned repeated) {                                                 \
    run_loop(formula_##function, arity, form, count, out, operands, repeated);                     \
  }
EACH_LOOP(DEFINE_LOOP)

#define LIST_LOOP(function, ...) [ELEMENT_##function] = loop_##function,
ElementLoop *const VARIANT(loops)[ELEMENT_FUNCTION_COUNT] = {EACH_LOOP(LIST_LOOP)};

void VARIANT(fill_rows)(size_t rows, size_t width, void *out, const void *input) {
  size_t body = (width - 1) / LANES * LANES;
  Part part = first_lanes(width - body);
  for (size_t row = 0; row < rows; row++) {
    Whole bits;
    memcpy(&bits, (const Real *)input + row, sizeof bits);
    Vector value = (Vector)((Bits){0} + bits);
    Real *target = (Real *)out + row * width;
    for (size_t at = 0; at < body; at += LANES) store(target + at, value);
    store_part(target + body, part, value);
  }
}
