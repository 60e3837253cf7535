#include "kernels/movement.h"

#include <string.h>

#include "base/threads/sharing.h"
#include "kernels/variant.h"

static inline void copy_each(size_t count, size_t size, char *out, size_t out_stride,
                             const char *input, size_t input_stride) {
  for (size_t i = 0; i < count; i++) memcpy(out + i * out_stride, input + i * input_stride, size);
}

void copy_rows(size_t outer, size_t row_bytes, void *out, size_t out_stride, const void *input,
               size_t input_stride) {
  switch (row_bytes) { /* a constant size turns memcpy into one move */
  case 0: break;
  case 1: copy_each(outer, 1, out, out_stride, input, input_stride); break;
  case 2: copy_each(outer, 2, out, out_stride, input, input_stride); break;
  case 4: copy_each(outer, 4, out, out_stride, input, input_stride); break;
  case 8: copy_each(outer, 8, out, out_stride, input, input_stride); break;
  default: copy_each(outer, row_bytes, out, out_stride, input, input_stride);
  }
}

/* The result's axes, outermost first, over ranges of bytes that stay together. If those are single
 * numbers, the input runs along `axis`, and the axes after it are `inner`. */
typedef struct {
  int rank, axis;
  size_t run_bytes, counts[MAX_RANK], input_strides[MAX_RANK];
  size_t inner;
  char *out;
  const char *input;
} Permutation;

/* Of that place among the axes from `first` up to `end`. */
static size_t input_offset(const Permutation *plan, int first, int end, size_t place) {
  size_t offset = 0;
  for (int axis = end - 1; axis > first; place /= plan->counts[axis--])
    offset += place % plan->counts[axis] * plan->input_strides[axis];
  return first < end ? offset + place * plan->input_strides[first] : 0;
}

static void copy_lines(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Permutation *plan = state;
  int last = plan->rank - 1;
  for (size_t line = first; line < end; line++)
    copy_rows(plan->counts[last], plan->run_bytes,
              plan->out + line * plan->counts[last] * plan->run_bytes, plan->run_bytes,
              plan->input + input_offset(plan, 0, last, line), plan->input_strides[last]);
}

/* A strip is some neighbours in the result, for every place along the axis. */
static void turn_strips(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Permutation *plan = state;
  size_t size = plan->run_bytes, length = plan->counts[plan->axis], inner = plan->inner;
  size_t strips = divide_up(inner, TRANSPOSED_ROWS), offsets[TRANSPOSED_ROWS];
  int last = plan->rank - 1;
  for (size_t index = first; index < end; index++) {
    size_t outer = index / strips, start = index % strips * TRANSPOSED_ROWS;
    size_t rows = smaller(TRANSPOSED_ROWS, inner - start);
    for (size_t i = 0, along = start % plan->counts[last]; i < rows; i++, along++) {
      if (along == plan->counts[last]) along = 0;
      offsets[i] = i > 0 && along > 0 ? offsets[i - 1] + plan->input_strides[last]
                                      : input_offset(plan, plan->axis + 1, plan->rank, start + i);
    }
    char *out = plan->out + (outer * length * inner + start) * size;
    const char *input = plan->input + input_offset(plan, 0, plan->axis, outer);
    if (size == sizeof(float) || size == sizeof(double))
      variant_for(size == sizeof(float) ? DTYPE_FLOAT32 : DTYPE_FLOAT64)
          ->transpose(rows, length, out, inner, input, offsets);
    else
      for (size_t i = 0; i < rows; i++)
        copy_rows(length, size, out + i * size, inner * size, input + offsets[i], size);
  }
}

void transpose_run(const Shape *input_shape, const int *order, void *out, const void *input) {
  size_t size = dtype_size(input_shape->dtype), byte_count = shape_bytes(input_shape);
  if (byte_count == 0) return;
  Permutation plan = {.run_bytes = size, .inner = 1, .out = out, .input = input};
  for (int i = 0; i < input_shape->rank; i++) {
    size_t count = (size_t)input_shape->dims[order[i]];
    if (count == 1) continue;
    size_t stride = size * (size_t)shape_product(input_shape, order[i] + 1, input_shape->rank);
    if (plan.rank == 0 || plan.input_strides[plan.rank - 1] != count * stride)
      plan.counts[plan.rank++] = 1;
    plan.counts[plan.rank - 1] *= count;
    plan.input_strides[plan.rank - 1] = stride;
  }
  if (plan.rank > 0 && plan.input_strides[plan.rank - 1] == size)
    plan.run_bytes *= plan.counts[--plan.rank];
  if (plan.rank == 0) {
    memcpy(out, input, plan.run_bytes);
    return;
  }
  Work work = {copy_lines, &plan, byte_count / plan.run_bytes / plan.counts[plan.rank - 1],
               .cost = byte_count / 8};
  if (plan.run_bytes == size) {
    for (plan.axis = plan.rank - 1; plan.input_strides[plan.axis] != size; plan.axis--)
      plan.inner *= plan.counts[plan.axis];
    work.task = turn_strips;
    work.part_count = byte_count / size / plan.inner / plan.counts[plan.axis] *
                      divide_up(plan.inner, TRANSPOSED_ROWS);
  }
  share_work(work, NULL);
}

/* A negative index becomes too large. */
static size_t index_at(const Indexing *indexing, const void *indices, size_t i) {
  return (size_t)(indexing->index_dtype == DTYPE_INT32 ? ((const int32_t *)indices)[i]
                                                       : ((const int64_t *)indices)[i]);
}

static bool indices_fit(const Indexing *indexing, const void *indices) {
  for (size_t i = 0; i < indexing->index_count; i++)
    if (index_at(indexing, indices, i) >= indexing->table.extent) return false;
  return true;
}

/* Along a last axis each row is one number, and a call for each would cost more than the work. */
static inline void gather_each(const Indexing *indexing, size_t row_bytes, char *out,
                               const char *table, const void *indices) {
  Indexing own = *indexing; /* which no write to `out` can change */
  for (size_t outer = 0; outer < own.table.outer; outer++, table += own.table.extent * row_bytes)
    for (size_t i = 0; i < own.index_count; i++, out += row_bytes)
      memcpy(out, table + index_at(&own, indices, i) * row_bytes, row_bytes);
}

#define DEFINE_SCATTER(name, Number, combined)                                                     \
  static void name(const Indexing *indexing, void *table, const void *rows, const void *indices) { \
    Indexing own = *indexing;                                                                      \
    const Number *row = rows;                                                                      \
    for (size_t outer = 0; outer < own.table.outer; outer++)                                       \
      for (size_t i = 0; i < own.index_count; i++, row++) {                                        \
        size_t at = outer * own.table.extent + index_at(&own, indices, i);                         \
        Number a = ((Number *)table)[at], b = *row;                                                \
        ((Number *)table)[at] = (combined);                                                        \
      }                                                                                            \
  }
DEFINE_SCATTER(add_floats, float, a + b)
DEFINE_SCATTER(add_doubles, double, a + b)
DEFINE_SCATTER(add_integers, uint64_t, a + b) /* so that they wrap */
DEFINE_SCATTER(keep_largest, int64_t, a > b ? a : b)

typedef void Scatter(const Indexing *indexing, void *table, const void *rows, const void *indices);

/* NULL unless each row is one number, and the case is a common one. */
static Scatter *scatter_of_numbers(const Indexing *indexing, ElementFunction function) {
  if (indexing->table.inner != 1) return NULL;
  if (function == ELEMENT_ADD && indexing->dtype == DTYPE_FLOAT32) return add_floats;
  if (function == ELEMENT_ADD && indexing->dtype == DTYPE_FLOAT64) return add_doubles;
  if (function == ELEMENT_ADD && indexing->dtype == DTYPE_INT64) return add_integers;
  return function == ELEMENT_MAXIMUM && indexing->dtype == DTYPE_INT64 ? keep_largest : NULL;
}

bool gather_run(const Indexing *indexing, void *out, const void *table, const void *indices) {
  if (!indices_fit(indexing, indices)) return false;
  size_t row_bytes = indexing->table.inner * dtype_size(indexing->dtype);
  switch (row_bytes) {
  case 0: break;
  case 4: gather_each(indexing, 4, out, table, indices); break;
  case 8: gather_each(indexing, 8, out, table, indices); break;
  default: gather_each(indexing, row_bytes, out, table, indices);
  }
  return true;
}

/* A short row of a large table is over before the processor can guess where it goes on. */
enum { ROWS_AHEAD = 3, CACHE_LINE = 64, MOST_FETCHED_BYTES = 1024 };

static inline void fetch_row(const char *row, size_t byte_count) {
  for (size_t at = 0; at < byte_count && at < MOST_FETCHED_BYTES; at += CACHE_LINE)
    __builtin_prefetch(row + at, 1);
}

bool scatter_run(const Indexing *indexing, ElementFunction function, void *table, const void *start,
                 const void *rows, const void *indices) {
  if (!indices_fit(indexing, indices)) return false;
  AxisView view = indexing->table;
  size_t row_bytes = view.inner * dtype_size(indexing->dtype);
  if (view.outer * view.extent * row_bytes == 0) return true;
  if (start == NULL) memset(table, 0, view.outer * view.extent * row_bytes);
  if (start != NULL && start != table) memcpy(table, start, view.outer * view.extent * row_bytes);
  Scatter *scatter = scatter_of_numbers(indexing, function);
  if (scatter != NULL) return scatter(indexing, table, rows, indices), true;
  ElementLoop *combine = element_loop(function, indexing->dtype);
  for (size_t outer = 0; outer < view.outer; outer++)
    for (size_t i = 0; i < indexing->index_count; i++) {
      char *total =
          (char *)table + (outer * view.extent + index_at(indexing, indices, i)) * row_bytes;
      if (i + ROWS_AHEAD < indexing->index_count)
        fetch_row((char *)table +
                      (outer * view.extent + index_at(indexing, indices, i + ROWS_AHEAD)) *
                          row_bytes,
                  row_bytes);
      combine(view.inner, total, (const void *[]){total, rows}, 0);
      rows = (const char *)rows + row_bytes;
    }
  return true;
}
