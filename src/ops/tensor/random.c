/* Repeatable random numbers from explicit keys. */
#include "base/random.h"
#include "ops/tensor/rules.h"

static const Shape key_shape = {DTYPE_UINT32, 1, {2}};

static bool check_key(const TensorCall *call, Error *error) {
  return check_operand(call, 0, &key_shape, error) ||
         fail_hint(error, "make a key with random_key(seed), and more with random_fold");
}

static RandomKey read_key(const void *words) {
  RandomKey key;
  memcpy(&key, words, sizeof key);
  return key;
}

/* ---- Making keys. The number is the last operand. ---- */

static bool make_key_shape(const TensorCall *call, Shape *result, Error *error) {
  size_t number = op_parameter_count(call->op) - 1;
  *result = key_shape;
  return (number == 0 || check_key(call, error)) &&
         check_dtype(call, number, DTYPES_INTEGER, error) &&
         check_operand(call, number, &(Shape){.dtype = call->shapes[number].dtype}, error);
}

typedef struct {
  size_t operand;
  ElementLoop *widen; /* so that a number gives the same key whatever its dtype */
} KeyNumber;

static const char *run_make_key(const Kernel *kernel, void *out, const void *const *operands,
                                void *scratch) {
  (void)scratch;
  const KeyNumber *source = kernel_state(kernel);
  uint64_t number;
  source->widen(1, &number, &operands[source->operand], 0);
  RandomKey key =
      source->operand == 0 ? random_key(number) : random_fold(read_key(operands[0]), number);
  memcpy(out, &key, sizeof key);
  return NULL;
}

static void make_key_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  size_t operand = op_parameter_count(call->op) - 1;
  KeyNumber source = {operand, cast_loop(call->shapes[operand].dtype, DTYPE_UINT64)};
  kernel_set(kernel, run_make_key, source, 0);
}

const Op op_random_key = {
    .name = "random_key",
    .summary = "Makes a key, a uint32[2], from an integer. Keys are not for secrets.",
    .parameters = {VALUE("seed")},
    .shape = make_key_shape,
    .prepare = make_key_prepare,
};

const Op op_random_fold = {
    .name = "random_fold",
    .summary = "Makes an independent key from a key and an integer.",
    .parameters = {VALUE("key"), VALUE("number")},
    .shape = make_key_shape,
    .prepare = make_key_prepare,
};

/* ---- Drawing numbers ---- */

static bool draw_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = call->shapes[1];
  return check_key(call, error) && check_dtype(call, 1, DTYPES_FLOAT, error);
}

static const char *run_uniform(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  (void)scratch;
  const Shape *shape = kernel_state(kernel);
  RandomStream stream = {.key = read_key(operands[0])};
  for (size_t i = 0, count = shape_elements(shape); i < count; i++) {
    /* Rounding a double to a float could give 1, so floats take just 24 bits. */
    if (shape->dtype == DTYPE_FLOAT32)
      ((float *)out)[i] = (float)(random_bits(&stream) >> 8) * 0x1p-24F;
    else
      ((double *)out)[i] = random_uniform(&stream);
  }
  return NULL;
}

static const char *run_normal(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  const Shape *shape = kernel_state(kernel);
  RandomStream stream = {.key = read_key(operands[0])};
  double pair[2];
  for (size_t i = 0, count = shape_elements(shape); i < count; i++) {
    if (i % 2 == 0) random_normal_pair(&stream, pair);
    if (shape->dtype == DTYPE_FLOAT32)
      ((float *)out)[i] = (float)pair[i % 2];
    else
      ((double *)out)[i] = pair[i % 2];
  }
  return NULL;
}

static void draw_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  kernel_set(kernel, call->op == &op_random_uniform_like ? run_uniform : run_normal, *result, 0);
}

const Op op_random_uniform_like = {
    .name = "random_uniform_like",
    .summary = "Draws from [0, 1), with the sizes and dtype of `like`.",
    .parameters = {VALUE("key"), LIKE},
    .shape = draw_shape,
    .prepare = draw_prepare,
};

const Op op_random_normal_like = {
    .name = "random_normal_like",
    .summary = "Draws from the standard normal distribution, with the sizes and dtype of `like`.",
    .parameters = {VALUE("key"), LIKE},
    .shape = draw_shape,
    .prepare = draw_prepare,
};
