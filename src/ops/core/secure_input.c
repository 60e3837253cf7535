/* The operation that checks or reduces one input of a secure sum. */
#include "ops/core.h"
#include "ops/tensor/rules.h"

enum { MAX_BITWIDTH = 62, CHUNK = 256 };

static bool secure_shape(const TensorCall *call, Shape *result, Error *error) {
  int64_t rule = 0;
  if (!check_dtype(call, 0, DTYPES_INTEGER, error) ||
      !check_dtype(call, 1, DTYPES_INTEGER, error) || !read_integer(call, 2, &rule, error))
    return false;
  if (!shape_is_known(&call->shapes[1]) || shape_elements(&call->shapes[1]) != 1)
    return fail_shape(call, error, "needs one number as its bound, but found %s", LABEL(call, 1));
  if (rule < SECURE_MAX_INPUT || rule > SECURE_MODULUS)
    return fail_shape(call, error, "has no rule %" PRId64, rule);
  *result = call->shapes[0];
  return true;
}

/* Every integer is widened to 64 bits, of which the top one is a sign only for a signed dtype. */
typedef struct {
  ElementLoop *widen, *narrow, *widen_bound;
  size_t count, size;
  bool is_signed, bound_is_signed;
  SecureRule rule;
} Securing;

static const char *read_bound(const Securing *securing, const void *operand, uint64_t *bound) {
  securing->widen_bound(1, bound, &operand, 0);
  if (securing->bound_is_signed && *bound > INT64_MAX) return "a secure sum's bound is negative";
  if (securing->rule == SECURE_MODULUS && *bound == 0) return "a secure sum's modulus is 0";
  if (securing->rule != SECURE_BITWIDTH) return NULL;
  if (*bound > MAX_BITWIDTH) return "a secure sum's bit width may be at most 62";
  *bound = (UINT64_C(1) << *bound) - 1;
  return NULL;
}

static const char *secure_chunk(const Securing *securing, uint64_t *numbers, size_t count,
                                uint64_t bound) {
  for (size_t i = 0; i < count; i++) {
    bool negative = securing->is_signed && numbers[i] > INT64_MAX;
    if (securing->rule == SECURE_MODULUS)
      numbers[i] = negative ? bound - 1 - ~numbers[i] % bound : numbers[i] % bound;
    else if (negative)
      return "an input of a secure sum is out of range: it is negative; shift or clip it first";
    else if (numbers[i] > bound)
      return "an input of a secure sum is out of range: clip it first, or raise the bound";
  }
  return NULL;
}

static const char *run_secure(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  const Securing *securing = kernel_state(kernel);
  uint64_t bound, numbers[CHUNK];
  const char *problem = read_bound(securing, operands[1], &bound);
  for (size_t at = 0; problem == NULL && at < securing->count; at += CHUNK) {
    size_t count = securing->count - at < CHUNK ? securing->count - at : CHUNK;
    const void *input = (const char *)operands[0] + at * securing->size, *widened = numbers;
    securing->widen(count, numbers, &input, 0);
    problem = secure_chunk(securing, numbers, count, bound);
    securing->narrow(count, (char *)out + at * securing->size, &widened, 0);
  }
  return problem;
}

static void secure_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  DType dtype = result->dtype, bound = call->shapes[1].dtype;
  Securing securing = {.widen = cast_loop(dtype, DTYPE_UINT64),
                       .narrow = cast_loop(DTYPE_UINT64, dtype),
                       .widen_bound = cast_loop(bound, DTYPE_UINT64),
                       .count = shape_elements(result),
                       .size = dtype_size(dtype),
                       .is_signed = dtype_in(dtype, DTYPES_SIGNED),
                       .bound_is_signed = dtype_in(bound, DTYPES_SIGNED),
                       .rule = (SecureRule)call->integers[2][0]};
  kernel_set(kernel, run_secure, securing, 0);
}

const Op op_secure_input = {
    .name = "secure_input",
    .summary = "Gives what a secure sum adds for x, and fails if that is out of range.",
    .internal = true,
    .parameters = {VALUE("x"), VALUE("bound"), INTEGERS("rule")},
    .shape = secure_shape,
    .prepare = secure_prepare,
};
