#include "kernels/movement.h"

#include <string.h>

#include "kernels/variant.h"

/* Columns are taken in strips, so that the lines read for one row are still cached for the next. */
enum { STRIP = 32 };

static inline void copy_each(size_t count, size_t size, char *out, size_t out_stride,
                             const char *input, size_t input_stride) {
  for (size_t i = 0; i < count; i++) memcpy(out + i * out_stride, input + i * input_stride, size);
}

void copy_rows(size_t outer, size_t row_bytes, void *out, size_t out_stride, const void *input,
               size_t input_stride) {
  switch (row_bytes) { /* a constant size turns memcpy into one move */
  case 0: break;
  case 4: copy_each(outer, 4, out, out_stride, input, input_stride); break;
  case 8: copy_each(outer, 8, out, out_stride, input, input_stride); break;
  default: copy_each(outer, row_bytes, out, out_stride, input, input_stride);
  }
}

/* The result's axes, outermost first, over ranges of bytes that stay together. */
typedef struct {
  int rank;
  size_t run_bytes, counts[MAX_RANK], input_strides[MAX_RANK], out_strides[MAX_RANK];
} Permutation;

static void permute(const Permutation *plan, int axis, size_t width, char *out, const char *input) {
  if (axis == plan->rank - 1) {
    copy_rows(width, plan->run_bytes, out, plan->run_bytes, input, plan->input_strides[axis]);
    return;
  }
  for (size_t i = 0; i < plan->counts[axis]; i++)
    permute(plan, axis + 1, width, out + i * plan->out_strides[axis],
            input + i * plan->input_strides[axis]);
}

void transpose_run(const Shape *input_shape, const int *order, void *out, const void *input) {
  size_t size = dtype_size(input_shape->dtype), remaining = shape_bytes(input_shape);
  if (remaining == 0) return;
  Permutation plan = {.run_bytes = size};
  for (int i = 0; i < input_shape->rank; i++) {
    size_t count = (size_t)input_shape->dims[order[i]];
    if (count == 1) continue;
    size_t stride = size * (size_t)shape_product(input_shape, order[i] + 1, input_shape->rank);
    if (plan.rank == 0 || plan.input_strides[plan.rank - 1] != count * stride)
      plan.counts[plan.rank++] = 1;
    plan.counts[plan.rank - 1] *= count;
    plan.input_strides[plan.rank - 1] = stride;
    plan.out_strides[plan.rank - 1] = remaining /= count;
  }
  if (plan.rank > 0 && plan.input_strides[plan.rank - 1] == size)
    plan.run_bytes *= plan.counts[--plan.rank];
  if (plan.rank == 0) {
    memcpy(out, input, plan.run_bytes);
    return;
  }
  int last = plan.rank - 1;
  for (size_t first = 0; first < plan.counts[last]; first += STRIP)
    permute(&plan, 0, smaller(STRIP, plan.counts[last] - first),
            (char *)out + first * plan.run_bytes,
            (const char *)input + first * plan.input_strides[last]);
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
DEFINE_SCATTER(keep_largest, int64_t, a > b ? a : b)

typedef void Scatter(const Indexing *indexing, void *table, const void *rows, const void *indices);

/* NULL unless each row is one number, and the case is a common one. */
static Scatter *scatter_of_numbers(const Indexing *indexing, ElementFunction function) {
  if (indexing->table.inner != 1) return NULL;
  if (function == ELEMENT_ADD && indexing->dtype == DTYPE_FLOAT32) return add_floats;
  if (function == ELEMENT_ADD && indexing->dtype == DTYPE_FLOAT64) return add_doubles;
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
