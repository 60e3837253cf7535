/* Lays out a right operand so that a tile reads it in one aligned, unbroken stream. */
#include "kernels/vector/tile.h"
#include "kernels/vector/transpose.h"

static void pack_plain(const Block *block, Real *packed, const Real *source, size_t stride) {
  size_t columns = block->columns, whole = columns / PANEL * PANEL, depth = block->depth;
  for (size_t k = 0; k < depth; k++, source += stride, packed += block->right_stride) {
    for (size_t j = 0; j < whole; j += PANEL) {
      UNROLLED for (size_t at = 0; at < PANEL; at += LANES) {
        store(packed + j * depth + at, load(source + j + at));
      }
    }
    for (size_t j = whole; j < columns; j += LANES)
      store(packed + whole * depth + j - whole,
            load_part(source + j, first_lanes(smaller(LANES, columns - j))));
  }
}

static void transpose_lanes(size_t rows, size_t columns, Real *out, size_t out_stride,
                            const char *input, const size_t *offsets) {
#ifndef VARIANT_FLOAT64
  if (columns >= 4) {
    size_t own[LANES];
    for (size_t i = 0; i < LANES; i++) own[i] = offsets[i < rows ? i : 0];
    Part part = first_lanes(rows);
    for (size_t next = 0; next < columns; next += 4) {
      size_t j = smaller(next, columns - 4); /* the last four may overlap those before */
      Vector turned[4];
      load_transposed(turned, input + j * sizeof(Real), own);
      UNROLLED for (int i = 0; i < 4; i++) {
        if (rows == LANES)
          store(out + (j + i) * out_stride, turned[i]);
        else
          store_part(out + (j + i) * out_stride, part, turned[i]);
      }
    }
    return;
  }
#endif
  for (size_t j = 0; j < columns; j++)
    for (size_t i = 0; i < rows; i++)
      memcpy(out + j * out_stride + i, input + offsets[i] + j * sizeof(Real), sizeof(Real));
}

void VARIANT(transpose)(size_t rows, size_t columns, void *out, size_t out_stride,
                        const void *input, const size_t *offsets) {
  /* Few enough that each line of the result is finished while it is in the first cache. */
  enum { COLUMNS_AT_ONCE = 64 };
  for (size_t j = 0, count; j < columns; j += count) {
    count = LANES == 16 ? columns : even_piece(columns - j, COLUMNS_AT_ONCE);
    for (size_t i = 0; i < rows; i += LANES)
      transpose_lanes(smaller(LANES, rows - i), count, (Real *)out + j * out_stride + i, out_stride,
                      (const char *)input + j * sizeof(Real), offsets + i);
  }
}

static void pack_transposed(const Block *block, Real *packed, const Real *source, size_t stride) {
  size_t offsets[LANES];
  fill_offsets(offsets, LANES, stride * sizeof(Real));
  for (size_t j = 0; j < block->columns; j += LANES) {
    Real *out = packed + j / PANEL * block->panel_stride + j % PANEL;
    size_t count = smaller(LANES, block->columns - j);
    for (size_t k = 0; count < LANES && k < block->depth; k++)
      store(out + k * block->right_stride, splat(0));
    transpose_lanes(count, block->depth, out, block->right_stride,
                    (const char *)(source + j * stride), offsets);
  }
}

void pack_right(Block *block, Real *packed, const Real *source, size_t stride, bool transposed) {
  block->right = packed;
  block->right_stride = smaller(PANEL, round_up(block->columns, LANES));
  block->panel_stride = block->depth * PANEL;
  if (transposed)
    pack_transposed(block, packed, source, stride);
  else
    pack_plain(block, packed, source, stride);
}
