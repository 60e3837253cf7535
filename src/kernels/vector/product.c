/* Cuts a matrix product into blocks that fit the caches. */
#include "kernels/vector/tile.h"

enum { BLOCK_ROWS = 64 * TILE_ROWS, BLOCK_DEPTH = 256, PACKED_ROWS = 4 * TILE_ROWS };

/* Costs in vector multiplications: summing one dot product's lanes, and transposing one vector. */
enum { LANE_SUM_COST = 3, TRANSPOSE_COST = LANES / 2 };

static size_t depth_stride_of(const Product *product) {
  return product->transpose_left ? product->rows : 1;
}

static bool suits_dots(const Product *product) {
  bool along_depth =
      depth_stride_of(product) == 1 && (product->transpose_right || product->columns == 1);
  if (!along_depth || product->depth == 0) return false;
  size_t rows = product_usual_rows(product);
  size_t dots = rows * product->columns * (divide_up(product->depth, LANES) + LANE_SUM_COST);
  size_t tiles = (rows + TRANSPOSE_COST) * divide_up(product->columns, LANES) * product->depth;
  return dots + dots / 8 < tiles;
}

/* Copying pays once several tiles read the copy. */
static bool suits_packing(const ProductPart *part) {
  return part->rows > 2 * TILE_ROWS && part->whole->columns > PANEL;
}

/* A tile reads a transposed left operand a line for each step of depth. If those lines are a large
 * power of two apart, they fall on few sets of the cache and push one another out. */
static bool suits_packing_left(const Product *product, const Block *block) {
  enum { PAGE_BYTES = 4096, WAYS = 8 };
  size_t stride = depth_stride_of(product) * sizeof(Real);
  size_t sets = PAGE_BYTES / smaller(stride & -stride, PAGE_BYTES);
  return product->transpose_left && block->columns >= 4 * PANEL && block->depth > sets * WAYS;
}

static void multiply_packed_rows(Block block, size_t lowest) {
  Real packed[BLOCK_DEPTH * PACKED_ROWS];
  size_t row_offsets[PACKED_ROWS], depth_offsets[BLOCK_DEPTH];
  for (size_t k = 0; k < block.depth; k++)
    memcpy(packed + k * PACKED_ROWS, block.left + block.depth_offsets[k] + lowest,
           block.rows * sizeof(Real));
  for (size_t i = 0; i < block.rows; i++) row_offsets[i] = block.row_offsets[i] - lowest;
  fill_offsets(depth_offsets, block.depth, PACKED_ROWS);
  block.left = packed;
  block.row_offsets = row_offsets;
  block.depth_offsets = depth_offsets;
  multiply_block(&block);
}

/* Runs every row against a block of the right operand. The pointers are those of row 0. */
static void multiply_all_rows(const Product *product, size_t rows, Block *block) {
  size_t row_offsets[BLOCK_ROWS], out_offsets[BLOCK_ROWS];
  size_t row_stride = product->transpose_left ? 1 : product->depth;
  /* What is updated in place was most likely just read from the start, and soon will be again.
   * Its end is then in the cache now, and its start will be next time. */
  bool backwards = block->addend == block->out, packs = suits_packing_left(product, block);
  block->row_offsets = row_offsets;
  block->out_offsets = out_offsets;
  for (size_t done = 0; done < rows; done += block->rows) {
    block->rows = smaller(packs ? PACKED_ROWS : BLOCK_ROWS, rows - done);
    size_t lowest = backwards ? rows - done - block->rows : done;
    for (size_t i = 0; i < block->rows; i++) {
      size_t row = lowest + (backwards ? block->rows - 1 - i : i);
      row_offsets[i] = row * row_stride;
      out_offsets[i] = row * product->columns;
    }
    if (packs)
      multiply_packed_rows(*block, lowest);
    else
      multiply_block(block);
  }
  block->row_offsets = block->out_offsets = NULL;
}

static void fill_with_addend(const ProductPart *part, const Real *addend) {
  Real *out = part->factors.out, scale = (Real)part->factors.scales.addend;
  bool one_row = part->whole->addend == ADDEND_ROW;
  for (size_t row = 0; row < part->rows; row++)
    for (size_t column = 0, at = row * part->whole->columns; column < part->columns; column++, at++)
      out[at] = addend == NULL ? 0 : scale * addend[one_row ? column : at];
}

static void multiply_blocks(const ProductPart *part, const Real *addend, Real *scratch) {
  const Product *product = part->whole;
  const Real *left = part->factors.left, *right = part->factors.right;
  Real *out = part->factors.out;
  Scales scales = part->factors.scales;
  size_t depth_offsets[BLOCK_DEPTH], depth_stride = depth_stride_of(product);
  size_t depth = even_piece(product->depth, BLOCK_DEPTH), width = part->columns;
  if (depth * round_up(width, PANEL) > PACKED_ELEMENTS)
    width = PACKED_ELEMENTS / depth / PANEL * PANEL;
  fill_offsets(depth_offsets, depth, depth_stride);
  for (size_t column = 0; column < part->columns; column += width)
    for (size_t k = 0; k < product->depth; k += depth) {
      const Real *base = k == 0 ? addend : out;
      Block block = {.columns = smaller(width, part->columns - column),
                     .depth = smaller(depth, product->depth - k),
                     .left = left + k * depth_stride,
                     .right = right + k * product->columns + column,
                     .addend = base == NULL ? NULL : base + column,
                     .out = out + column,
                     .depth_offsets = depth_offsets,
                     .right_stride = product->columns,
                     .panel_stride = PANEL,
                     .one_addend_row = k == 0 && product->addend == ADDEND_ROW,
                     .scales_addend = k == 0 && scales.addend != 1,
                     .scale = (Real)scales.product,
                     .addend_scale = (Real)scales.addend};
      if (product->transpose_right)
        pack_right(&block, scratch, right + column * product->depth + k, product->depth, true);
      else if (suits_packing(part))
        pack_right(&block, scratch, block.right, product->columns, false);
      multiply_all_rows(product, part->rows, &block);
    }
}

void VARIANT(product)(const ProductPart *part, void *scratch) {
  const Real *addend = part->whole->addend == ADDEND_NONE ? NULL : part->factors.addend;
  if (part->whole->depth == 0)
    fill_with_addend(part, addend);
  else if (suits_dots(part->whole))
    multiply_rows(part, addend);
  else
    multiply_blocks(part, addend, scratch);
}
