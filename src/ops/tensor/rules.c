#include "ops/tensor/rules.h"

void rule_error(const TensorCall *call, const char *name, Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set_list(error, HANSA_PROGRAM_ERROR, format, arguments);
  va_end(arguments);
  error_set(error, HANSA_PROGRAM_ERROR, "%s %s", call->op->name, error->message);
  error->name = name;
}

static const char *parameter_name(const TensorCall *call, size_t parameter) {
  return call->op->parameters[parameter].name;
}

static const char *dtypes_name(unsigned dtypes) {
  switch (dtypes) {
  case DTYPES_BOOL: return "bool";
  case DTYPES_BOOL | DTYPES_INTEGER: return "bool or an integer dtype";
  case DTYPES_INTEGER: return "an integer dtype";
  case 1 << DTYPE_INT32: return "int32";
  case 1 << DTYPE_INT32 | 1 << DTYPE_INT64: return "int32 or int64";
  case DTYPES_FLOAT: return "float32 or float64";
  case DTYPES_FLOAT | 1 << DTYPE_INT32 | 1 << DTYPE_INT64:
    return "int32, int64, float32 or float64";
  case DTYPES_INEXACT: return "a float or complex dtype";
  case DTYPES_INTEGER | DTYPES_FLOAT: return "an integer dtype, float32 or float64";
  case DTYPES_ORDERED: return "an integer or float dtype";
  case DTYPES_NUMBER: return "a numeric dtype";
  default: return "bool or a numeric dtype";
  }
}

bool check_dtype(const TensorCall *call, size_t operand, unsigned dtypes, Error *error) {
  DType dtype = call->shapes[operand].dtype;
  if (dtype_in(dtype, dtypes)) return true;
  const char *name = parameter_name(call, operand);
  rule_error(call, "dtype", error, "needs %s for `%s`, but found %s", dtypes_name(dtypes), name,
             LABEL(call, operand));
  if (dtype == DTYPE_STRING) return false;
  if (call->op == &op_divide && dtype_in(dtype, DTYPES_INTEGER))
    return fail_hint(error, "divide integers with //, or convert them with cast(x, float32)");
  DType example = dtype_in(DTYPE_FLOAT32, dtypes) ? DTYPE_FLOAT32
                  : dtype_in(DTYPE_BOOL, dtypes)  ? DTYPE_BOOL
                                                  : DTYPE_INT32;
  return fail_hint(error, "convert it with cast(%s, %s)", name, dtype_name(example));
}

bool check_same_dtype(const TensorCall *call, size_t first, size_t second, Error *error) {
  DType a = call->shapes[first].dtype, b = call->shapes[second].dtype;
  if (a == b) return true;
  rule_error(call, "dtype", error, "needs one dtype for `%s` and `%s`, but found %s and %s",
             parameter_name(call, first), parameter_name(call, second), LABEL(call, first),
             LABEL(call, second));
  if (a == DTYPE_STRING || b == DTYPE_STRING) return false;
  bool to_second = dtype_in(b, DTYPES_INEXACT) && !dtype_in(a, DTYPES_INEXACT);
  return fail_hint(error, "dtypes never change by themselves: convert one, as in cast(%s, %s)",
                   parameter_name(call, to_second ? first : second), dtype_name(to_second ? b : a));
}

bool check_operand(const TensorCall *call, size_t operand, const Shape *wanted, Error *error) {
  const Shape *found = &call->shapes[operand];
  bool agree = found->dtype == wanted->dtype && sizes_agree(found->rank, wanted->rank);
  for (int axis = 0; agree && axis < found->rank && axis < wanted->rank; axis++)
    agree = sizes_agree(found->dims[axis], wanted->dims[axis]);
  return agree ||
         fail_shape(call, error, "needs %s for `%s`, but found %s", shape_label(wanted).text,
                    parameter_name(call, operand), LABEL(call, operand));
}

Shape shape_ranked(const Shape *shape, int rank) {
  if (shape->rank != UNKNOWN) return *shape;
  Shape ranked = {.dtype = shape->dtype, .rank = rank};
  for (int axis = 0; axis < rank; axis++) ranked.dims[axis] = UNKNOWN;
  return ranked;
}

AxisView axis_view(const Shape *shape, int axis) {
  return (AxisView){(size_t)shape_product(shape, 0, axis), (size_t)shape->dims[axis],
                    (size_t)shape_product(shape, axis + 1, shape->rank)};
}

bool read_integer(const TensorCall *call, size_t parameter, int64_t *value, Error *error) {
  size_t count = integer_count(call, parameter);
  if (count == 0 && call->op->parameters[parameter].optional) return true;
  if (count != 1)
    return fail_shape(call, error, "needs one number for `%s`, but found %zu",
                      parameter_name(call, parameter), count);
  *value = call->integers[parameter][0];
  return true;
}

bool read_flag(const TensorCall *call, size_t parameter, bool *flag, Error *error) {
  int64_t value = *flag;
  if (!read_integer(call, parameter, &value, error)) return false;
  if (value != 0 && value != 1)
    return fail_shape(call, error, "needs true or false for `%s`, but found %" PRId64,
                      parameter_name(call, parameter), value);
  *flag = value != 0;
  return true;
}

bool resolve_axis(const TensorCall *call, int64_t number, int rank, int *axis, Error *error) {
  int limit = rank == UNKNOWN ? MAX_RANK : rank;
  if (number >= -limit && number < limit) {
    *axis = (int)(number < 0 ? number + limit : number);
    return true;
  }
  if (limit == 0) return fail_shape(call, error, "needs an axis, but a scalar has none");
  rule_error(call, "shape", error, "needs an axis from %d to %d, but found %" PRId64, -limit,
             limit - 1, number);
  return fail_hint(error, "the first axis is 0, and the last is -1");
}

bool read_axis(const TensorCall *call, size_t parameter, int rank, int64_t fallback, int *axis,
               Error *error) {
  return read_integer(call, parameter, &fallback, error) &&
         resolve_axis(call, fallback, rank, axis, error);
}

bool read_axes(const TensorCall *call, size_t parameter, int rank, unsigned *axes, Error *error) {
  size_t count = integer_count(call, parameter);
  if (count > MAX_RANK)
    return fail_shape(call, error, "was given %zu axes, but a tensor has at most %d", count,
                      MAX_RANK);
  *axes = count == 0 && rank != UNKNOWN ? (1U << rank) - 1 : 0;
  for (size_t i = 0; i < count; i++) {
    int axis;
    if (!resolve_axis(call, call->integers[parameter][i], rank, &axis, error)) return false;
    if (rank != UNKNOWN && (*axes >> axis & 1) != 0)
      return fail_shape(call, error, "was given axis %d twice", axis);
    *axes |= 1U << axis;
  }
  return true;
}

bool read_sizes(const TensorCall *call, size_t parameter, int64_t lowest, Shape *shape,
                Error *error) {
  size_t count = integer_count(call, parameter);
  if (count > MAX_RANK)
    return fail_shape(call, error, "was given %zu sizes, but a tensor has at most %d axes", count,
                      MAX_RANK);
  *shape = (Shape){.rank = (int)count};
  for (size_t axis = 0; axis < count; axis++)
    if ((shape->dims[axis] = call->integers[parameter][axis]) < lowest)
      return fail_shape(call, error, "cannot make an axis of size %" PRId64, shape->dims[axis]);
  return true;
}

void kernel_fill(Kernel *kernel, KernelRun *run, const void *state, size_t state_bytes,
                 size_t scratch_bytes) {
  *kernel = (Kernel){.run = run, .scratch_bytes = scratch_bytes};
  memcpy(kernel->state, state, state_bytes);
}

void prepare_same_bytes(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)call, (void)result;
  *kernel = (Kernel){0};
}

static const char *run_loop(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  (void)scratch;
  broadcast_run(kernel_state(kernel), out, operands);
  return NULL;
}

void prepare_loop(const TensorCall *call, const Shape *result, ElementLoop *loop,
                  size_t operand_count, Kernel *kernel) {
  const Shape *operands[] = {&call->shapes[0], &call->shapes[1], &call->shapes[2]};
  Broadcast broadcast = {0};
  broadcast_prepare(&broadcast, loop, result, operands, (int)operand_count);
  kernel_set(kernel, run_loop, broadcast, 0);
}

const Node *gradient_unchanged(const Backward *backward, size_t operand) {
  (void)operand;
  return backward->cotangent;
}

const Node *gradient_reshape(const Backward *backward, size_t operand) {
  return call_op(backward->builder, &op_reshape_like, backward->cotangent,
                 backward->operands[operand]);
}
