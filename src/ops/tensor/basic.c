/* Operations that convert a tensor, pass it on, or make one from a shape. */
#include "ops/tensor/rules.h"

static bool read_dtype(const TensorCall *call, size_t parameter, DType *dtype, Error *error) {
  int64_t number = DTYPE_FLOAT32;
  if (!read_integer(call, parameter, &number, error)) return false;
  *dtype = number > 0 && number < DTYPE_LIMIT ? (DType)number : DTYPE_INVALID;
  if (dtype_in(*dtype, DTYPES_ALL)) return true;
  rule_error(call, "dtype", error, "needs a dtype such as float32, but found %" PRId64, number);
  return false;
}

static bool first_shape(const TensorCall *call, Shape *result, Error *error) {
  (void)error;
  *result = call->shapes[0];
  return true;
}

/* ---- cast ---- */

static bool cast_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = call->shapes[0];
  if (!read_dtype(call, 1, &result->dtype, error)) return false;
  if ((result->dtype == DTYPE_STRING) == (call->shapes[0].dtype == DTYPE_STRING)) return true;
  rule_error(call, "dtype", error, "converts only numbers and bool, so not %s to %s",
             LABEL(call, 0), dtype_name(result->dtype));
  return false;
}

static void cast_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  DType from = call->shapes[0].dtype;
  if (from == result->dtype)
    prepare_same_bytes(call, result, kernel);
  else
    prepare_loop(call, result, cast_loop(from, result->dtype), 1, kernel);
}

static const Node *cast_gradient(const Backward *backward, size_t operand) {
  return build_cast(backward->builder, backward->cotangent,
                    backward->operands[operand]->type->shape.dtype);
}

const Op op_cast = {
    .name = "cast",
    .summary = "Converts to a dtype; floats become integers by truncation, and saturate.",
    .parameters = {VALUE("x"), {"dtype", PARAMETER_DTYPE, false}},
    .build = build_each_cast,
    .shape = cast_shape,
    .prepare = cast_prepare,
    .gradient = cast_gradient,
};

/* ---- stop_gradient and same_shape ---- */

const Op op_stop_gradient = {
    .name = "stop_gradient",
    .summary = "Gives x, which grad then treats as a constant.",
    .parameters = {VALUE("x")},
    .build = build_each_like,
    .shape = first_shape,
    .prepare = prepare_same_bytes,
};

static bool same_shape_shape(const TensorCall *call, Shape *result, Error *error) {
  *result = shape_with_dtype(&call->shapes[1], call->shapes[0].dtype);
  return check_operand(call, 0, result, error);
}

const Op op_same_shape = {
    .name = "same_shape",
    .summary = "Gives x, and fails unless it has the sizes of `like`.",
    .internal = true,
    .parameters = {VALUE("x"), LIKE},
    .build = build_each_like,
    .shape = same_shape_shape,
    .prepare = prepare_same_bytes,
    .gradient = gradient_unchanged,
};

/* ---- zeros ---- */

static bool zeros_shape(const TensorCall *call, Shape *result, Error *error) {
  return read_sizes(call, 0, 0, result, error) && read_dtype(call, 1, &result->dtype, error);
}

static const char *run_zeros(const Kernel *kernel, void *out, const void *const *operands,
                             void *scratch) {
  (void)operands, (void)scratch;
  const Shape *shape = kernel_state(kernel);
  size_t count = shape_elements(shape);
  if (shape->dtype == DTYPE_STRING)
    for (size_t i = 0; i < count; i++) ((String *)out)[i] = (String){"", 0};
  else if (count > 0)
    memset(out, 0, shape_bytes(shape));
  return NULL;
}

static void zeros_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)call;
  kernel_set(kernel, run_zeros, *result, 0);
}

const Op op_zeros = {
    .name = "zeros",
    .summary = "Gives zeros of those sizes, as float32 unless a dtype is given.",
    .parameters = {INTEGERS("shape"), {"dtype", PARAMETER_DTYPE, true}},
    .shape = zeros_shape,
    .prepare = zeros_prepare,
};

const Op op_zeros_like = {
    .name = "zeros_like",
    .summary = "Gives zeros with the sizes and dtype of a tensor, or of each tensor in a struct.",
    .parameters = {LIKE},
    .build = build_each_like,
    .shape = first_shape,
    .prepare = zeros_prepare,
};

/* ---- iota ---- */

static bool iota_shape(const TensorCall *call, Shape *result, Error *error) {
  int64_t count = 0;
  if (!read_integer(call, 0, &count, error)) return false;
  if (count < 0 || count > INT32_MAX)
    return fail_shape(call, error, "needs a count from 0 to 2^31 - 1, but found %" PRId64, count);
  *result = (Shape){DTYPE_INT32, 1, {count}};
  return true;
}

static const char *run_iota(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  (void)operands, (void)scratch;
  int64_t count = *(const int64_t *)kernel_state(kernel);
  for (int32_t i = 0; i < count; i++) ((int32_t *)out)[i] = i;
  return NULL;
}

static void iota_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)call;
  kernel_set(kernel, run_iota, result->dims[0], 0);
}

const Op op_iota = {
    .name = "iota",
    .summary = "Gives the int32 vector 0, 1, ..., count - 1.",
    .parameters = {INTEGERS("count")},
    .shape = iota_shape,
    .prepare = iota_prepare,
};

/* ---- size ---- */

static bool read_size(const TensorCall *call, int32_t *size, Error *error) {
  const Shape *like = &call->shapes[0];
  unsigned axes;
  if (!read_axes(call, 1, like->rank, &axes, error)) return false;
  int64_t product = 1;
  for (int axis = 0; axis < like->rank; axis++)
    if ((axes >> axis & 1) != 0) product *= like->dims[axis] == UNKNOWN ? 0 : like->dims[axis];
  if (product > INT32_MAX)
    return fail_shape(call, error, "gives an int32, which cannot hold %" PRId64, product);
  *size = (int32_t)product;
  return true;
}

static bool size_shape(const TensorCall *call, Shape *result, Error *error) {
  int32_t size;
  *result = (Shape){.dtype = DTYPE_INT32};
  return read_size(call, &size, error);
}

static const char *run_size(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  (void)operands, (void)scratch;
  memcpy(out, kernel_state(kernel), sizeof(int32_t));
  return NULL;
}

static void size_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  int32_t size = 0;
  read_size(call, &size, CHECKED);
  kernel_set(kernel, run_size, size, 0);
}

const Op op_size = {
    .name = "size",
    .summary = "Gives the product of the sizes of those axes, or of all, as an int32.",
    .parameters = {LIKE, OPTIONAL("axes")},
    .shape = size_shape,
    .prepare = size_prepare,
};
