#include "kernels/elementwise.h"

#include <stdalign.h>
#include <string.h>

#include "kernels/scalar.h"
#include "kernels/variant.h"

enum { MAX_OPERANDS = 3, RUN_BYTES = 2048, FEWEST_JOINED_ROWS = 4 };

ElementLoop *element_loop(ElementFunction function, DType dtype) {
  if (!dtype_in(dtype, DTYPES_ALL) || (unsigned)function >= ELEMENT_FUNCTION_COUNT) return NULL;
  ElementLoop *loop = dtype_in(dtype, DTYPES_FLOAT) ? variant_for(dtype)->loops[function] : NULL;
  return loop != NULL ? loop : scalar_loop(function, dtype);
}

bool element_is_vectorised(ElementFunction function) {
  return variant_portable.loops[function] != NULL;
}

/* Bit i says that operand i is stretched along the axis that lies `back` from the last. */
static unsigned stretched_operands(const Shape *const *operands, int operand_count, int back) {
  unsigned stretched = 0;
  for (int i = 0; i < operand_count; i++)
    if (back >= operands[i]->rank || operands[i]->dims[operands[i]->rank - 1 - back] == 1)
      stretched |= 1U << i;
  return stretched;
}

/* A call for each short row, as in adding a bias, would cost more than the row's arithmetic. */
static size_t rows_to_join(const Broadcast *broadcast) {
  if (broadcast->rank == 0 || broadcast->repeated != 0) return 1;
  size_t widest = 1;
  for (int i = 0; i < broadcast->operand_count; i++) widest = larger(widest, broadcast->sizes[i]);
  size_t rows = smaller(RUN_BYTES / (broadcast->inner_count * widest), broadcast->counts[0] / 4);
  return rows < FEWEST_JOINED_ROWS ? 1 : rows;
}

void broadcast_prepare(Broadcast *broadcast, ElementLoop *loop, const Shape *out,
                       const Shape *const *operands, int operand_count) {
  *broadcast =
      (Broadcast){.loop = loop, .operand_count = operand_count, .out_size = dtype_size(out->dtype)};
  if (shape_elements(out) == 0) return;
  size_t steps[MAX_OPERANDS] = {0};
  for (int i = 0; i < operand_count; i++)
    steps[i] = broadcast->sizes[i] = dtype_size(operands[i]->dtype);
  size_t *count = &broadcast->inner_count;
  unsigned previous = 0;
  *count = 1;
  for (int back = 0; back < out->rank; back++) {
    size_t extent = (size_t)out->dims[out->rank - 1 - back];
    if (extent == 1) continue;
    unsigned stretched = stretched_operands(operands, operand_count, back);
    if (broadcast->inner_count == 1) {
      broadcast->repeated = stretched;
    } else if (stretched != previous) {
      for (int i = 0; i < operand_count; i++)
        broadcast->strides[i][broadcast->rank] = stretched >> i & 1 ? 0 : steps[i];
      count = &broadcast->counts[broadcast->rank++];
      *count = 1;
    }
    *count *= extent;
    for (int i = 0; i < operand_count; i++) steps[i] *= stretched >> i & 1 ? 1 : extent;
    previous = stretched;
  }
  broadcast->joined_rows = rows_to_join(broadcast);
}

/* Runs the innermost outer axis, with each row that stays the same laid out several times over. */
static char *run_joined(const Broadcast *broadcast, char *out, const void *const *operands) {
  alignas(64) char copies[MAX_OPERANDS][RUN_BYTES];
  const void *at[MAX_OPERANDS] = {0};
  for (int i = 0; i < broadcast->operand_count; i++) {
    size_t row_bytes = broadcast->inner_count * broadcast->sizes[i];
    at[i] = broadcast->strides[i][0] == 0 ? copies[i] : operands[i];
    for (size_t row = 0; at[i] == copies[i] && row < broadcast->joined_rows; row++)
      memcpy(copies[i] + row * row_bytes, operands[i], row_bytes);
  }
  for (size_t left = broadcast->counts[0], rows; left > 0; left -= rows) {
    rows = smaller(left, broadcast->joined_rows);
    broadcast->loop(rows * broadcast->inner_count, out, at, 0);
    out += rows * broadcast->inner_count * broadcast->out_size;
    for (int i = 0; i < broadcast->operand_count; i++)
      at[i] = (const char *)at[i] + rows * broadcast->strides[i][0];
  }
  return out;
}

/* Returns the end of what it wrote. */
static char *run_axis(const Broadcast *broadcast, int axis, char *out,
                      const void *const *operands) {
  if (axis == 0 && broadcast->joined_rows > 1) return run_joined(broadcast, out, operands);
  const void *at[MAX_OPERANDS] = {0};
  for (size_t index = 0; index < broadcast->counts[axis]; index++) {
    for (int i = 0; i < broadcast->operand_count; i++)
      at[i] = (const char *)operands[i] + index * broadcast->strides[i][axis];
    if (axis > 0) {
      out = run_axis(broadcast, axis - 1, out, at);
    } else {
      broadcast->loop(broadcast->inner_count, out, at, broadcast->repeated);
      out += broadcast->inner_count * broadcast->out_size;
    }
  }
  return out;
}

void broadcast_run(const Broadcast *broadcast, void *out, const void *const *operands) {
  if (broadcast->rank == 0)
    broadcast->loop(broadcast->inner_count, out, operands, broadcast->repeated);
  else
    run_axis(broadcast, broadcast->rank - 1, out, operands);
}

/* ---- Stretching a few rows at a time ---- */

/* A row is the innermost run, or if that is long, one element of it. */
static bool has_long_runs(const Broadcast *stretch) {
  enum { LONGEST_COPIED = 4096 };
  return stretch->inner_count > (stretch->repeated != 0 ? LONGEST_ROW : LONGEST_COPIED);
}

RowSplit stretch_rows(const Broadcast *stretch) {
  size_t runs = 1, length = stretch->inner_count;
  for (int axis = 0; axis < stretch->rank; axis++) runs *= stretch->counts[axis];
  bool fills = stretch->repeated != 0;
  if (stretch->rank == 0 || has_long_runs(stretch))
    return (RowSplit){runs * length, fills ? runs : 1, .repeats = fills};
  if (stretch->rank > 1 && stretch->counts[0] * length < SHORTEST_GROUP) return (RowSplit){0};
  return (RowSplit){runs, runs / stretch->counts[0], .operands = fills && stretch->rank == 1,
                    .repeats = !fills};
}

static const char *run_start(const Broadcast *stretch, const char *operand, size_t run) {
  for (int axis = 0; axis < stretch->rank; run /= stretch->counts[axis++])
    operand += run % stretch->counts[axis] * stretch->strides[0][axis];
  return operand;
}

void stretch_run_rows(const Broadcast *stretch, void *out, const void *operand, RowSpan span) {
  size_t length = stretch->inner_count, size = stretch->out_size;
  if (stretch->rank == 0 || has_long_runs(stretch)) {
    for (size_t count; span.count > 0; span.first += count, span.count -= count) {
      const void *source = run_start(stretch, operand, span.first / length) +
                           (stretch->repeated != 0 ? 0 : span.first % length * size);
      count = smaller(span.count, length - span.first % length);
      stretch->loop(count, out, &source, stretch->repeated);
      out = (char *)out + count * size;
    }
    return;
  }
  if (stretch->rank > 1) operand = run_start(stretch, operand, span.first);
  if (stretch->repeated != 0 && (size == sizeof(float) || size == sizeof(double))) {
    variant_for(size == sizeof(float) ? DTYPE_FLOAT32 : DTYPE_FLOAT64)
        ->fill_rows(span.count, length, out, operand);
    return;
  }
  for (size_t row = 0; row < span.count; row++, out = (char *)out + length * size) {
    if (stretch->repeated != 0 && size == 1)
      memset(out, *(const char *)operand, length);
    else
      stretch->loop(length, out, &operand, stretch->repeated);
    operand = (const char *)operand + stretch->strides[0][0];
  }
}
