/* What the tensor operations share. */
#ifndef HANSA_OPS_TENSOR_RULES_H
#define HANSA_OPS_TENSOR_RULES_H

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "kernels/bins.h"
#include "kernels/reduce.h"
#include "ops/tensor.h"

/* clang-format off */
#define VALUE(name) {name, PARAMETER_VALUE, false}
#define LIKE {"like", PARAMETER_SHAPE, false}
#define INTEGERS(name) {name, PARAMETER_INTEGERS, false}
#define OPTIONAL(name) {name, PARAMETER_INTEGERS, true}
/* clang-format on */

/* ---- Shape rules ---- */

/* A program error of that name. Its message is the operation's name, and then this text. */
void rule_error(const TensorCall *call, const char *name, Error *error, const char *format, ...)
    PRINTF_LIKE(4, 5);
#define fail_shape(call, error, ...) (rule_error(call, "shape", error, __VA_ARGS__), failed())
#define LABEL(call, operand) shape_label(&(call)->shapes[operand]).text

bool check_dtype(const TensorCall *call, size_t operand, unsigned dtypes, Error *error);
bool check_same_dtype(const TensorCall *call, size_t first, size_t second, Error *error);
/* Whether the operand may have that dtype and those sizes once everything is known. */
bool check_operand(const TensorCall *call, size_t operand, const Shape *wanted, Error *error);

/* Whether the operand may be a table of bins, which `bin_table` then describes. */
bool check_bins(const TensorCall *call, size_t operand, Error *error);
static inline BinTable bin_table(const Shape *bins) {
  return (BinTable){bins->dtype, (size_t)bins->dims[0], (size_t)bins->dims[1]};
}

static inline bool sizes_agree(int64_t a, int64_t b) {
  return a == b || a == UNKNOWN || b == UNKNOWN;
}
/* Of two sizes that agree, the one that says more. */
static inline int64_t size_known(int64_t a, int64_t b) { return a == UNKNOWN ? b : a; }
/* The shape itself, or if its rank is unknown, that many unknown sizes. */
Shape shape_ranked(const Shape *shape, int rank);
static inline Shape shape_with_dtype(const Shape *shape, DType dtype) {
  Shape changed = *shape;
  changed.dtype = dtype;
  return changed;
}
AxisView axis_view(const Shape *shape, int axis);

static inline size_t integer_count(const TensorCall *call, size_t parameter) {
  return (size_t)call->shapes[parameter].dims[0];
}
/* These two leave the output alone if an optional parameter was left out. */
bool read_integer(const TensorCall *call, size_t parameter, int64_t *value, Error *error);
bool read_flag(const TensorCall *call, size_t parameter, bool *flag, Error *error);
/* Counts the axis from the front. With an unknown rank, the output means nothing. */
bool resolve_axis(const TensorCall *call, int64_t number, int rank, int *axis, Error *error);
bool read_axis(const TensorCall *call, size_t parameter, int rank, int64_t fallback, int *axis,
               Error *error);
/* Distinct axes, as a bit mask. None stands for all. */
bool read_axes(const TensorCall *call, size_t parameter, int rank, unsigned *axes, Error *error);
/* Sizes of at least `lowest`, as a shape with no dtype. */
bool read_sizes(const TensorCall *call, size_t parameter, int64_t lowest, Shape *shape,
                Error *error);

/* ---- Kernels ---- */

/* The error for `prepare` to pass when it reads again what `shape` has accepted. */
#define CHECKED (&(Error){0})

typedef const char *KernelRun(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch);

/* Makes a kernel that holds a copy of `state`. */
#define kernel_set(kernel, function, state, scratch)                                               \
  do {                                                                                             \
    static_assert(sizeof(state) <= KERNEL_STATE_BYTES, "the state must fit in a kernel");          \
    kernel_fill(kernel, function, &(state), sizeof(state), scratch);                               \
  } while (0)
void kernel_fill(Kernel *kernel, KernelRun *run, const void *state, size_t state_bytes,
                 size_t scratch_bytes);

/* For a result that is the first operand's bytes. */
void prepare_same_bytes(const TensorCall *call, const Shape *result, Kernel *kernel);
/* Applies a loop to the first operands, stretched to the result's shape. */
void prepare_loop(const TensorCall *call, const Shape *result, ElementLoop *loop,
                  size_t operand_count, Kernel *kernel);

/* ---- Building ---- */

/* The `build` hooks of operations that map over structs. With the first, untyped numbers take the
 * dtype of the other operands; with the second, of the `like`. */
const Node *build_elementwise(Builder *builder, const Op *op, const Argument *arguments);
const Node *build_each_like(Builder *builder, const Op *op, const Argument *arguments);
const Node *build_each_cast(Builder *builder, const Op *op, const Argument *arguments);

static inline const Node *build_one_integer(Builder *builder, int64_t value) {
  return build_integers(builder, &value, 1);
}
/* The contents of an operand of PARAMETER_INTEGERS. */
static inline size_t literal_count(const Node *integers) { return integers->literal.value->count; }
static inline int64_t literal_integer(const Node *integers, size_t index) {
  return value_integer(integers->literal.value, index);
}
/* The axis of a transpose's operand that becomes this one. No order means the reverse. */
static inline int64_t transposed_axis(const Node *order, int64_t rank, int64_t axis) {
  if (literal_count(order) == 0) return rank - 1 - axis;
  return (literal_integer(order, (size_t)axis) + rank) % rank;
}
static inline bool literal_flag(const Node *integers) {
  return literal_count(integers) > 0 && literal_integer(integers, 0) != 0;
}
static inline bool node_is_scalar(const Node *node) { return node->type->shape.rank == 0; }

/* ---- Gradients that several operations have ---- */

const Node *gradient_unchanged(const Backward *backward, size_t operand);
const Node *gradient_reshape(const Backward *backward, size_t operand);

#endif
