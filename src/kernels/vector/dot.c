/* Products whose operands both run along the depth, as a dense layer's inputs and weights do. The
 * lanes then follow the depth too, so nothing is copied and narrow results waste none. */
#include "kernels/vector/tile.h"

enum {
  DOT_ROWS = LANES == 16 ? 5 : 3,
  DOT_COLUMNS = 4,
  WIDEST_DOTS = LANES == 16 ? 5 : 4, /* as many as the registers hold */
  DOT_DEPTH = 1024,
  DOT_ELEMENTS = 32 * 1024
};

typedef struct {
  size_t depth, stride, columns, out_stride, addend_stride;
  const Real *left, *right, *addend;
  Real *out;
  Real scale, addend_scale;
  Lookahead *ahead;
} Dots;

typedef Vector Sums[DOT_ROWS][DOT_COLUMNS + 1];

INLINE void accumulate(int rows, int columns, const Real *left, const Real *right, size_t stride,
                       size_t count, Sums sums) {
  Vector factors[DOT_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) {
    const Real *source = left + r * stride;
    factors[r] = count == LANES ? load(source) : load_part(source, first_lanes(count));
  }
  UNROLLED for (int c = 0; c < columns; c++) {
    const Real *source = right + c * stride;
    Vector other = count == LANES ? load(source) : load_part(source, first_lanes(count));
    IN_REGISTER(other);
    UNROLLED for (int r = 0; r < rows; r++) sums[r][c] =
        multiply_add(factors[r], other, sums[r][c]);
  }
}

INLINE Quad load_quad(const Real *source, int count) {
  if (count < 4) return (Quad){source[0], count == 2 ? source[1] : 0};
  Quad quad;
  memcpy(&quad, source, sizeof quad);
  return quad;
}

/* `dots` is a copy, which the stores cannot be thought to change. */
INLINE void finish_dots(int rows, int columns, Dots dots, size_t row, size_t column, Sums sums) {
  int width = columns < DOT_COLUMNS ? columns : DOT_COLUMNS;
  Quad fifths[2];
  UNROLLED for (int r = 0; columns > DOT_COLUMNS && r < rows; r += 4) {
    Vector four[4];
    UNROLLED for (int i = 0; i < 4; i++) four[i] = sums[r + i < rows ? r + i : r][DOT_COLUMNS];
    fifths[r / 4] = dots.scale * lane_sums(four[0], four[1], four[2], four[3]);
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    Quad result = dots.scale * lane_sums(sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
    Real fifth = columns > DOT_COLUMNS ? fifths[r / 4][r % 4] : 0;
    Real *out = dots.out + (row + r) * dots.out_stride + column;
    if (dots.addend != NULL) {
      const Real *addend = dots.addend + (row + r) * dots.addend_stride + column;
      result += dots.addend_scale * load_quad(addend, width);
      if (columns > DOT_COLUMNS) fifth += dots.addend_scale * addend[DOT_COLUMNS];
    }
    memcpy(out, &result, width * sizeof(Real));
    if (columns > DOT_COLUMNS) out[DOT_COLUMNS] = fifth;
  }
}

INLINE void run_dots(int rows, int columns, Dots *dots, size_t row, size_t column) {
  Sums sums;
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int c = 0; c <= DOT_COLUMNS; c++) sums[r][c] = splat(0);
  }
  size_t stride = dots->stride, depth = dots->depth, k = 0;
  const Real *left = dots->left + row * stride, *right = dots->right + column * stride;
  Lookahead *ahead = dots->ahead;
  for (; k + LANES <= depth; k += LANES) {
    if (k % (4 * LANES) == 0) lookahead_fetch(ahead, LANES / 4);
    accumulate(rows, columns, left + k, right + k, stride, LANES, sums);
  }
  if (k < depth) accumulate(rows, columns, left + k, right + k, stride, depth % LANES, sums);

  finish_dots(rows, columns, *dots, row, column, sums);
}

typedef void DotKernel(Dots *dots, size_t row, size_t column);

#define EACH_HEIGHT(X, width) X(1, width) X(2, width) X(3, width) TALLER(X, width)
#ifdef VARIANT_AVX512
#define TALLER(X, width) X(4, width) X(5, width)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 4) EACH_HEIGHT(X, 5)
#else
#define TALLER(X, width)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 4)
#endif

#define DEFINE_TILE(height, width)                                                                 \
  static void dots_##height##_##width(Dots *dots, size_t row, size_t column) {                     \
    run_dots(height, width, dots, row, column);                                                    \
  }
EACH_TILE(DEFINE_TILE)

#define LIST_TILE(height, width) [height][width] = dots_##height##_##width,
static DotKernel *const tiles[DOT_ROWS + 1][WIDEST_DOTS + 1] = {EACH_TILE(LIST_TILE)};

/* A narrow tile is slow, so others take its columns if they have room. */
static size_t next_width(size_t columns) {
  if (columns < DOT_COLUMNS) return smaller(columns, 2);
  size_t spare = columns % DOT_COLUMNS;
  return spare > 0 && spare <= columns / DOT_COLUMNS ? WIDEST_DOTS : DOT_COLUMNS;
}

static void run_rows(Dots *dots, size_t first, size_t end) {
  for (size_t column = 0, width; column < dots->columns; column += width) {
    width = next_width(dots->columns - column);
    for (size_t row = first, height; row < end; row += height) {
      height = even_piece(end - row, DOT_ROWS);
      tiles[height][width](dots, row, column);
    }
  }
}

void multiply_rows(const ProductPart *part, const Real *addend) {
  const Product *product = part->whole;
  const Real *left = part->factors.left, *right = part->factors.right;
  Real *out = part->factors.out;
  Scales scales = part->factors.scales;
  Dots dots = {.stride = product->depth,
               .columns = part->columns,
               .out_stride = product->columns,
               .addend_stride = product->addend == ADDEND_ROW ? 0 : product->columns,
               .addend = addend,
               .out = out,
               .scale = (Real)scales.product,
               .addend_scale = (Real)scales.addend,
               .ahead = lookahead()};
  for (size_t k = 0; k < product->depth; k += dots.depth) {
    dots.depth = smaller(product->depth - k, DOT_DEPTH);
    dots.left = left + k;
    dots.right = right + k;
    for (size_t row = 0, count; row < part->rows; row += count) {
      count = even_piece(part->rows - row, DOT_ELEMENTS / DOT_DEPTH);
      run_rows(&dots, row, row + count);
    }
    dots.addend = out;
    dots.addend_scale = 1;
    dots.addend_stride = product->columns;
  }
}
