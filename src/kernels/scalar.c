#include "kernels/scalar.h"

#include <string.h>
#include <tgmath.h>

#include "kernels/special.h"

static int64_t signed_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t signed_remainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double float_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* floor(a / b) would disagree with the remainder when the division rounds up to a whole number. */
static double float_quotient(double a, double b) {
  if (b == 0) return a / b;
  double rest = fmod(a, b);
  double quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? copysign(0.0, a / b) : quotient;
}

static bool same_text(String a, String b) {
  return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

#define EACH_STRING(X, ...) X(STRING, __VA_ARGS__)
#define EACH_EXOTIC(X, ...) EACH_HALF(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
#define EACH_WHOLE(X, ...) EACH_INTEGER(X, __VA_ARGS__) EACH_BOOL(X, __VA_ARGS__)

/* Each row gives dtypes, a function, its form, and its value for the elements a, b and c. */
// clang-format off
#define EACH_LOOP(X)                                                                               \
  EACH_INTEGER(X, NEGATE, UNARY, 0 - (uint64_t)a)                                                  \
  EACH_EXOTIC(X, NEGATE, UNARY, -a)                                                                \
  EACH_INTEGER(X, ABS, UNARY, a > 0 ? (uint64_t)a : 0 - (uint64_t)a)                               \
  EACH_SIGNED(X, SIGN, UNARY, (a > 0) - (a < 0))                                                   \
  EACH_UNSIGNED(X, SIGN, UNARY, a > 0)                                                             \
  EACH_FLOAT(X, SIN, UNARY, sin(a))                                                                \
  EACH_FLOAT(X, COS, UNARY, cos(a))                                                                \
  EACH_FLOAT(X, LOG1P, UNARY, log1p(a))                                                            \
  EACH_FLOAT(X, EXPM1, UNARY, expm1(a))                                                            \
  EACH_FLOAT(X, ERFC, UNARY, erfc(a))                                                              \
  EACH_FLOAT(X, LOG_GAMMA, UNARY, log_gamma(a))                                                    \
  EACH_FLOAT(X, DIGAMMA, UNARY, digamma(a))                                                        \
  EACH_FLOAT(X, TRIGAMMA, UNARY, polygamma(1, a))                                                  \
  EACH_BOOL(X, NOT, UNARY, !a)                                                                     \
  EACH_INTEGER(X, ADD, BINARY, (uint64_t)a + (uint64_t)b)                                          \
  EACH_EXOTIC(X, ADD, BINARY, a + b)                                                               \
  EACH_INTEGER(X, SUBTRACT, BINARY, (uint64_t)a - (uint64_t)b)                                     \
  EACH_EXOTIC(X, SUBTRACT, BINARY, a - b)                                                          \
  EACH_INTEGER(X, MULTIPLY, BINARY, (uint64_t)a * (uint64_t)b)                                     \
  EACH_EXOTIC(X, MULTIPLY, BINARY, (a * b))                                                        \
  EACH_EXOTIC(X, DIVIDE, BINARY, a / b)                                                            \
  EACH_SIGNED(X, FLOOR_DIVIDE, BINARY, signed_quotient(a, b))                                      \
  EACH_UNSIGNED(X, FLOOR_DIVIDE, BINARY, b == 0 ? 0 : a / b)                                       \
  EACH_FLOAT(X, FLOOR_DIVIDE, BINARY, float_quotient(a, b))                                        \
  EACH_SIGNED(X, MODULO, BINARY, signed_remainder(a, b))                                           \
  EACH_UNSIGNED(X, MODULO, BINARY, b == 0 ? 0 : a % b)                                             \
  EACH_FLOAT(X, MODULO, BINARY, float_remainder(a, b))                                             \
  EACH_FLOAT(X, POWER, BINARY, isnan(a) || isnan(b) ? a + b : pow(a, b))                           \
  EACH_FLOAT(X, ATAN2, BINARY, atan2(a, b))                                                        \
  EACH_FLOAT(X, POLYGAMMA, BINARY, polygamma(a, b))                                                \
  EACH_FLOAT(X, UPPER_GAMMA, BINARY, upper_incomplete_gamma(a, b))                                 \
  EACH_FLOAT(X, INCOMPLETE_BETA, TERNARY, incomplete_beta(a, b, c))                                \
  EACH_INTEGER(X, MINIMUM, BINARY, a < b ? a : b)                                                  \
  EACH_HALF(X, MINIMUM, BINARY, a < b || isnan(a) ? a : b)                                         \
  EACH_INTEGER(X, MAXIMUM, BINARY, a > b ? a : b)                                                  \
  EACH_HALF(X, MAXIMUM, BINARY, a > b || isnan(a) ? a : b)                                         \
  EACH_WHOLE(X, EQUAL, COMPARISON, a == b)                                                         \
  EACH_EXOTIC(X, EQUAL, COMPARISON, a == b)                                                        \
  EACH_STRING(X, EQUAL, COMPARISON, same_text(a, b))                                               \
  EACH_WHOLE(X, NOT_EQUAL, COMPARISON, a != b)                                                     \
  EACH_EXOTIC(X, NOT_EQUAL, COMPARISON, a != b)                                                    \
  EACH_STRING(X, NOT_EQUAL, COMPARISON, !same_text(a, b))                                          \
  EACH_INTEGER(X, LESS, COMPARISON, a < b)                                                         \
  EACH_HALF(X, LESS, COMPARISON, a < b)                                                            \
  EACH_INTEGER(X, LESS_EQUAL, COMPARISON, a <= b)                                                  \
  EACH_HALF(X, LESS_EQUAL, COMPARISON, a <= b)                                                     \
  EACH_WHOLE(X, AND, BINARY, (a & b))                                                              \
  EACH_WHOLE(X, OR, BINARY, a | b)                                                                 \
  EACH_WHOLE(X, XOR, BINARY, a ^ b)
// clang-format on

#define UNARY(dtype, value)                                                                        \
  Value##dtype a = read_##dtype(operands[0], i & index_mask(repeated, 0));                         \
  write_##dtype(out, i, (Value##dtype)(value));
#define PAIR(dtype, result, value)                                                                 \
  Value##dtype a = read_##dtype(operands[0], i & index_mask(repeated, 0));                         \
  Value##dtype b = read_##dtype(operands[1], i & index_mask(repeated, 1));                         \
  write_##result(out, i, (Value##result)(value));
#define BINARY(dtype, value) PAIR(dtype, dtype, value)
#define TERNARY(dtype, value)                                                                      \
  Value##dtype c = read_##dtype(operands[2], i & index_mask(repeated, 2));                         \
  BINARY(dtype, value)
#define COMPARISON(dtype, value) PAIR(dtype, BOOL, value)

#define DEFINE_LOOP(dtype, function, FORM, value)                                                  \
  static void loop_##function##_##dtype(size_t count, void *out, const void *const *operands,      \
                                        unsigned repeated) {                                       \
    for (size_t i = 0; i < count; i++) {                                                           \
      FORM(dtype, value)                                                                           \
    }                                                                                              \
  }
EACH_LOOP(DEFINE_LOOP)

#define LIST_LOOP(dtype, function, ...)                                                            \
  [ELEMENT_##function][DTYPE_##dtype] = loop_##function##_##dtype,
static ElementLoop *const loops[ELEMENT_FUNCTION_COUNT][DTYPE_LIMIT] = {EACH_LOOP(LIST_LOOP)};

/* Copying and selecting depend only on an element's size. */
static inline void copy(size_t size, size_t count, char *out, const void *input, bool repeated) {
  if (repeated)
    for (size_t i = 0; i < count; i++) memcpy(out + i * size, input, size);
  else if (count > 0 && out != input)
    memcpy(out, input, count * size);
}

static inline void choose(size_t size, size_t count, char *out, const void *const *operands,
                          unsigned repeated) {
  for (size_t i = 0; i < count; i++) {
    int chosen = read_BOOL(operands[0], i & index_mask(repeated, 0)) ? 1 : 2;
    const char *source = operands[chosen];
    memmove(out + i * size, source + (i & index_mask(repeated, chosen)) * size, size);
  }
}

#define EACH_SIZE(X) X(1) X(2) X(4) X(8) X(16)
#define DEFINE_MOVES(size)                                                                         \
  static void copy_##size(size_t count, void *out, const void *const *operands,                    \
                          unsigned repeated) {                                                     \
    copy(size, count, out, operands[0], repeated & 1);                                             \
  }                                                                                                \
  static void select_##size(size_t count, void *out, const void *const *operands,                  \
                            unsigned repeated) {                                                   \
    choose(size, count, out, operands, repeated);                                                  \
  }
EACH_SIZE(DEFINE_MOVES)

#define LIST_MOVES(size) [size] = {copy_##size, select_##size},
static const struct { ElementLoop *copy, *select; } moves[] = {EACH_SIZE(LIST_MOVES)};

ElementLoop *scalar_loop(ElementFunction function, DType dtype) {
  if (function == ELEMENT_COPY) return moves[dtype_size(dtype)].copy;
  if (function == ELEMENT_SELECT) return moves[dtype_size(dtype)].select;
  return loops[function][dtype];
}
