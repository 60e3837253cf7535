/* The register-blocked product that matrix products and convolutions share. */
#ifndef HANSA_KERNELS_VECTOR_TILE_H
#define HANSA_KERNELS_VECTOR_TILE_H

#include "base/lookahead.h"
#include "kernels/vector/vector.h"

/* A tile's sums take 24 of AVX-512's 32 registers, and 12 of the other sets' 16. */
enum { TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };

/* out = addend + scale * left * right, where
 *   left(i, k)  is left[row_offsets[i] + depth_offsets[k]],
 *   right(k, j) is right[k * right_stride + j / PANEL * panel_stride + j % PANEL],
 *   out(i, j)   is out[out_offsets[i] + j].
 * The tables let the left operand be a matrix, its transpose, or the windows of an image. */
typedef struct {
  size_t rows, columns, depth;
  const Real *left, *right, *addend; /* the addend is NULL for none */
  Real *out;
  const size_t *row_offsets, *depth_offsets, *out_offsets;
  size_t right_stride, panel_stride;
  bool one_addend_row; /* otherwise the addend is laid out as `out` is */
  bool rows_overlap;   /* those of `out`, which is then its own addend */
  bool scales_addend;
  Real scale, addend_scale;
} Block;

#define multiply_block VARIANT(multiply_block)
#define pack_right VARIANT(pack_right)
#define multiply_rows VARIANT(multiply_rows)

void multiply_block(const Block *block);

/* Copies the block's right operand into panels at `packed`, and points the block at them. Its
 * element (k, j) is source[k * stride + j], or source[j * stride + k] if it is transposed. */
void pack_right(Block *block, Real *packed, const Real *source, size_t stride, bool transposed);

/* A product with an untransposed left and a transposed right, as dot products of their rows. */
void multiply_rows(const ProductPart *part, const Real *addend);

INLINE void fill_offsets(size_t *offsets, size_t count, size_t stride) {
  for (size_t i = 0; i < count; i++) offsets[i] = i * stride;
}

/* The size of the next piece, when `count` is cut into nearly equal pieces of at most `limit`. */
INLINE size_t even_piece(size_t count, size_t limit) {
  if (count <= limit) return count;
  if (count <= 2 * limit) return (count + 1) / 2;
  return count >= 8 * limit ? limit : divide_up(count, divide_up(count, limit));
}

#endif
