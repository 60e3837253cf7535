/* Operations that cut or join tensors along one axis. */
#include "kernels/movement.h"
#include "ops/tensor/rules.h"

/* A run of positions along one axis of a whole tensor, in bytes. */
typedef struct {
  size_t outer, whole_bytes, offset_bytes, part_bytes;
} Band;

static Band band_of(const Shape *whole, int axis, int64_t start, int64_t length) {
  AxisView view = axis_view(whole, axis);
  size_t step = view.inner * dtype_size(whole->dtype);
  return (Band){step * view.extent == 0 ? 0 : view.outer, step * view.extent, step * (size_t)start,
                step * (size_t)length};
}

typedef void RowKernel(const Kernel *kernel, void *out, const void *const *operands, RowSpan span);

static void cut_rows(const Kernel *kernel, void *out, const void *const *operands, RowSpan span) {
  const Band *band = kernel_state(kernel);
  copy_rows(span.count, band->part_bytes, out, band->part_bytes,
            (const char *)operands[0] + band->offset_bytes, band->whole_bytes);
}

static void pad_rows(const Kernel *kernel, void *out, const void *const *operands, RowSpan span) {
  const Band *band = kernel_state(kernel);
  memset(out, 0, span.count * band->whole_bytes);
  copy_rows(span.count, band->part_bytes, (char *)out + band->offset_bytes, band->whole_bytes,
            operands[0], band->part_bytes);
}

static const char *run_band(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  (void)scratch;
  kernel->run_rows(kernel, out, operands, (RowSpan){0, kernel->rows.count});
  return NULL;
}

static void set_band(Kernel *kernel, RowKernel *run, Band band, unsigned operands) {
  kernel_set(kernel, run_band, band, 0);
  kernel->rows = (RowSplit){band.outer, 1, .operands = operands};
  kernel->run_rows = run;
}

static void prepare_band(RowKernel *run, Band band, Kernel *kernel) {
  if (band.part_bytes == band.whole_bytes)
    *kernel = (Kernel){0};
  else
    set_band(kernel, run, band, 1);
}

/* As in NumPy: a negative position counts from the end, and one outside the axis moves to it. */
static int64_t clamp_position(int64_t position, int64_t extent) {
  if (position < 0) position += extent;
  return position < 0 ? 0 : position > extent ? extent : position;
}

/* Whether operands 0 and 1 have one rank, and the same sizes off the axis. */
static bool check_other_axes(const TensorCall *call, int axis, Error *error) {
  const Shape *x = &call->shapes[0], *y = &call->shapes[1];
  bool agree = sizes_agree(x->rank, y->rank);
  for (int other = 0; agree && other < x->rank && other < y->rank; other++)
    agree = other == axis || sizes_agree(x->dims[other], y->dims[other]);
  return agree ||
         fail_shape(call, error, "needs sizes that differ only along axis %d, but found %s and %s",
                    axis, LABEL(call, 0), LABEL(call, 1));
}

/* ---- slice ---- */

typedef struct {
  int axis;
  int64_t start, length; /* the length may be UNKNOWN */
} Range;

static bool read_slice(const TensorCall *call, Range *range, Error *error) {
  const Shape *x = &call->shapes[0];
  int64_t stop = INT64_MAX;
  *range = (Range){.length = UNKNOWN};
  if (!read_axis(call, 1, x->rank, 0, &range->axis, error) ||
      !read_integer(call, 2, &range->start, error) || !read_integer(call, 3, &stop, error))
    return false;
  if (x->rank == UNKNOWN || x->dims[range->axis] == UNKNOWN) return true;
  range->start = clamp_position(range->start, x->dims[range->axis]);
  stop = clamp_position(stop, x->dims[range->axis]);
  range->length = stop > range->start ? stop - range->start : 0;
  return true;
}

static bool slice_shape(const TensorCall *call, Shape *result, Error *error) {
  Range range;
  if (!read_slice(call, &range, error)) return false;
  *result = call->shapes[0];
  if (result->rank != UNKNOWN) result->dims[range.axis] = range.length;
  return true;
}

static void slice_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  Range range;
  read_slice(call, &range, CHECKED);
  prepare_band(cut_rows, band_of(&call->shapes[0], range.axis, range.start, range.length), kernel);
}

static const Node *slice_gradient(const Backward *backward, size_t operand) {
  const Node *const *operands = backward->operands;
  return call_op(backward->builder, &op_pad_like, backward->cotangent, operands[operand],
                 operands[1], operands[2]);
}

const Op op_slice = {
    .name = "slice",
    .summary = "Takes the positions from start up to stop along an axis, as NumPy does.",
    .parameters = {VALUE("x"), INTEGERS("axis"), INTEGERS("start"), OPTIONAL("stop")},
    .shape = slice_shape,
    .prepare = slice_prepare,
    .gradient = slice_gradient,
};

/* ---- slice_like and pad_like ---- */

static bool read_part(const TensorCall *call, Range *range, Error *error) {
  bool pads = call->op == &op_pad_like;
  const Shape *whole = &call->shapes[pads ? 1 : 0], *part = &call->shapes[pads ? 0 : 1];
  *range = (Range){0};
  if (!read_axis(call, 2, (int)size_known(whole->rank, part->rank), 0, &range->axis, error) ||
      !read_integer(call, 3, &range->start, error) || !check_other_axes(call, range->axis, error))
    return false;
  if (whole->rank == UNKNOWN || part->rank == UNKNOWN) return true;
  int64_t extent = whole->dims[range->axis];
  range->length = part->dims[range->axis];
  if (extent == UNKNOWN || range->length == UNKNOWN) return true;
  range->start =
      integer_count(call, 3) == 0 ? extent - range->length : clamp_position(range->start, extent);
  if (range->start >= 0 && range->start + range->length <= extent) return true;
  return fail_shape(call, error, "cannot fit %s into %s at position %" PRId64 " of axis %d",
                    shape_label(part).text, shape_label(whole).text, range->start, range->axis);
}

static bool part_shape(const TensorCall *call, Shape *result, Error *error) {
  Range range;
  *result = shape_with_dtype(&call->shapes[1], call->shapes[0].dtype);
  return check_dtype(call, 0, call->op->dtypes, error) && read_part(call, &range, error);
}

static void part_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  bool pads = call->op == &op_pad_like;
  Range range;
  read_part(call, &range, CHECKED);
  prepare_band(pads ? pad_rows : cut_rows,
               band_of(pads ? result : &call->shapes[0], range.axis, range.start, range.length),
               kernel);
}

static const Node *part_gradient(const Backward *backward, size_t operand) {
  const Node *const *operands = backward->operands;
  return call_op(backward->builder, backward->op == &op_pad_like ? &op_slice_like : &op_pad_like,
                 backward->cotangent, operands[operand], operands[2], operands[3]);
}

const Op op_slice_like = {
    .name = "slice_like",
    .summary = "Takes a part with the sizes of `like`, from start or else at the axis's end.",
    .internal = true,
    .parameters = {VALUE("x"), LIKE, INTEGERS("axis"), OPTIONAL("start")},
    .shape = part_shape,
    .prepare = part_prepare,
    .dtypes = DTYPES_ALL,
    .gradient = part_gradient,
};

const Op op_pad_like = {
    .name = "pad_like",
    .summary = "Puts x among zeros with the sizes of `like`, from start or else at the axis's end.",
    .internal = true,
    .parameters = {VALUE("x"), LIKE, INTEGERS("axis"), OPTIONAL("start")},
    .shape = part_shape,
    .prepare = part_prepare,
    .dtypes = DTYPES_NUMBER | DTYPES_BOOL,
    .gradient = part_gradient,
};

/* ---- concatenate ---- */

static bool concatenate_shape(const TensorCall *call, Shape *result, Error *error) {
  int rank = (int)size_known(call->shapes[0].rank, call->shapes[1].rank), axis;
  if (!check_same_dtype(call, 0, 1, error) || !read_axis(call, 2, rank, 0, &axis, error) ||
      !check_other_axes(call, axis, error))
    return false;
  Shape x = shape_ranked(&call->shapes[0], rank), y = shape_ranked(&call->shapes[1], rank);
  *result = x;
  for (int each = 0; each < rank; each++) {
    int64_t a = x.dims[each], b = y.dims[each];
    int64_t joined = a == UNKNOWN || b == UNKNOWN ? UNKNOWN : a + b;
    result->dims[each] = each == axis ? joined : size_known(a, b);
  }
  return true;
}

static void join_rows(const Kernel *kernel, void *out, const void *const *operands, RowSpan span) {
  const Band *second = kernel_state(kernel);
  copy_rows(span.count, second->offset_bytes, out, second->whole_bytes, operands[0],
            second->offset_bytes);
  copy_rows(span.count, second->part_bytes, (char *)out + second->offset_bytes, second->whole_bytes,
            operands[1], second->part_bytes);
}

static void concatenate_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  int axis = 0;
  read_axis(call, 2, result->rank, 0, &axis, CHECKED);
  Band second = band_of(result, axis, call->shapes[0].dims[axis], call->shapes[1].dims[axis]);
  set_band(kernel, join_rows, second, 3);
}

static const Node *concatenate_gradient(const Backward *backward, size_t operand) {
  Builder *builder = backward->builder;
  const Node *axis = backward->operands[2], *zero = build_one_integer(builder, 0);
  const Node *operands[] = {backward->cotangent, backward->operands[operand],
                            literal_count(axis) == 0 ? zero : axis, zero};
  /* The second part has no start: it ends where the axis does. */
  return build_op(builder, &op_slice_like, operands, operand == 0 ? 4 : 3);
}

const Op op_concatenate = {
    .name = "concatenate",
    .summary = "Joins two tensors along an axis, or along the first.",
    .parameters = {VALUE("x"), VALUE("y"), OPTIONAL("axis")},
    .shape = concatenate_shape,
    .prepare = concatenate_prepare,
    .gradient = concatenate_gradient,
};
