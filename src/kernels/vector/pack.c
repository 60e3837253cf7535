/* Lays out a right operand so that a tile reads it in one aligned, unbroken stream. */
#include "kernels/vector/tile.h"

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

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef Whole QuadBits __attribute__((vector_size(sizeof(Quad))));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (QuadBits){__VA_ARGS__})
#endif

INLINE void transpose_square(Real *out, size_t out_stride, const Real *source, size_t stride) {
  Quad rows[4];
  UNROLLED for (int i = 0; i < 4; i++) memcpy(&rows[i], source + i * stride, sizeof(Quad));
  Quad low[2], high[2];
  UNROLLED for (int i = 0; i < 2; i++) {
    low[i] = SHUFFLE(rows[2 * i], rows[2 * i + 1], 0, 4, 1, 5);
    high[i] = SHUFFLE(rows[2 * i], rows[2 * i + 1], 2, 6, 3, 7);
  }
  Quad columns[4] = {SHUFFLE(low[0], low[1], 0, 1, 4, 5), SHUFFLE(low[0], low[1], 2, 3, 6, 7),
                     SHUFFLE(high[0], high[1], 0, 1, 4, 5), SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
  UNROLLED for (int i = 0; i < 4; i++) memcpy(out + i * out_stride, &columns[i], sizeof(Quad));
}

static void pack_transposed(const Block *block, Real *packed, const Real *source, size_t stride) {
  size_t depth = block->depth, out_stride = block->right_stride;
  for (size_t j = 0; j < block->columns; j += 4) {
    Real *out = packed + j / PANEL * block->panel_stride + j % PANEL;
    const Real *rows = source + j * stride;
    size_t count = smaller(4, block->columns - j), k = 0;
    for (; count == 4 && k + 4 <= depth; k += 4)
      transpose_square(out + k * out_stride, out_stride, rows + k, stride);
    for (; k < depth; k++)
      for (size_t i = 0; i < count; i++) out[k * out_stride + i] = rows[i * stride + k];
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
