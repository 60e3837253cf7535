/* Products of a few vectors' worth of rows with a large, transposed right operand, such as a
 * layer's weights. The result's transpose is computed, with the rows in the lanes. So only the
 * small operand and the result are turned over, and the large one is read where it lies. */
#include "kernels/vector/tile.h"

enum { STRIP_COLUMNS = 8 * TILE_ROWS };

/* `sums` has a row of PANEL numbers for each column of the strip. */
static void finish_strip(const ProductPart *strip, const Real *sums, size_t addend_stride) {
  _Alignas(VECTOR_BYTES) Real turned[PANEL * STRIP_COLUMNS];
  size_t offsets[STRIP_COLUMNS];
  fill_offsets(offsets, strip->columns, PANEL * sizeof(Real));
  VARIANT(transpose)(strip->columns, strip->rows, turned, STRIP_COLUMNS, sums, offsets);
  const Real *addend = strip->factors.addend;
  Vector scale = splat((Real)strip->factors.scales.product);
  Real addend_scale = (Real)strip->factors.scales.addend;
  for (size_t at = 0; at < strip->columns; at += LANES) {
    Part part = first_lanes(smaller(LANES, strip->columns - at));
    for (size_t row = 0; row < strip->rows; row++) {
      Vector base = splat(0);
      if (addend != NULL) base = addend_scale * load_part(addend + row * addend_stride + at, part);
      store_part((Real *)strip->factors.out + row * strip->whole->columns + at, part,
                 multiply_add(load_part(turned + row * STRIP_COLUMNS + at, part), scale, base));
    }
  }
}

/* At most a panel of rows, over `depth` steps from where the factors point. */
static void multiply_strips(ProductPart part, size_t depth, size_t addend_stride, Real *scratch) {
  _Alignas(VECTOR_BYTES) Real sums[STRIP_COLUMNS * PANEL];
  size_t row_offsets[STRIP_COLUMNS], out_offsets[STRIP_COLUMNS], depth_offsets[FLIPPED_DEPTH];
  size_t stride = part.whole->depth, columns = part.columns;
  fill_offsets(row_offsets, STRIP_COLUMNS, stride);
  fill_offsets(out_offsets, STRIP_COLUMNS, PANEL);
  fill_offsets(depth_offsets, depth, 1);
  Block block = {.columns = part.rows,
                 .depth = depth,
                 .out = sums,
                 .row_offsets = row_offsets,
                 .depth_offsets = depth_offsets,
                 .out_offsets = out_offsets,
                 .scale = 1};
  pack_right(&block, scratch, part.factors.left, stride, true);
  Factors first = part.factors;
  for (size_t column = 0; column < columns; column += part.columns) {
    block.rows = part.columns = smaller(STRIP_COLUMNS, columns - column);
    block.left = (const Real *)first.right + column * stride;
    multiply_block(&block);
    part.factors.out = (Real *)first.out + column;
    if (first.addend != NULL) part.factors.addend = (const Real *)first.addend + column;
    finish_strip(&part, sums, addend_stride);
  }
}

void VARIANT(flipped)(const ProductPart *part, void *scratch) {
  const Product *product = part->whole;
  const Factors *factors = &part->factors;
  size_t stride = product->addend == ADDEND_ROW ? 0 : product->columns;
  for (size_t row = 0; row < part->rows; row += PANEL) {
    ProductPart panel = {product, smaller(PANEL, part->rows - row), part->columns, *factors};
    panel.factors.out = (Real *)factors->out + row * product->columns;
    panel.factors.addend =
        product->addend == ADDEND_NONE ? NULL : (const Real *)factors->addend + row * stride;
    for (size_t k = 0, depth; k < product->depth; k += depth) {
      depth = even_piece(product->depth - k, FLIPPED_DEPTH);
      panel.factors.left = (const Real *)factors->left + row * product->depth + k;
      panel.factors.right = (const Real *)factors->right + k;
      multiply_strips(panel, depth, k == 0 ? stride : product->columns, scratch);
      panel.factors.addend = panel.factors.out;
      panel.factors.scales.addend = 1;
    }
  }
}
