/* Products of a transposed left operand and little depth, as a layer's update from a small batch
 * is. Such a product is bound by reading and writing its result, so its tiles are tall, to read the
 * right operand seldom, and the scale goes into the left one, to leave the multipliers free. */
#include "kernels/vector/tile.h"

enum { TALLEST = LANES == 16 ? 12 : 6, LEFT_STRIDE = 16 };
#define EACH_ROW _Pragma("GCC unroll 12")

/* Some rows of the product. Their left operand has been scaled, and lies step after step. */
typedef struct {
  size_t depth, columns, stride, addend_stride;
  const Real *left, *right, *addend, *subtrahend; /* the last two may be NULL */
  Real *out;
  Real addend_scale;
  Lookahead *ahead;
} Strip;

/* All but the part are constants. */
typedef struct {
  int height, width;
  bool has_part; /* as its last vector */
  Part part;
} Tile;

INLINE Vector read_lanes(Tile tile, const Real *row, int v) {
  return tile.has_part && v == tile.width - 1 ? load_part(row + v * LANES, tile.part)
                                              : load(row + v * LANES);
}

INLINE void add_rows(Tile tile, Vector sums[][2], const Real *row, size_t stride, Real scale) {
  EACH_ROW for (int r = 0; r < tile.height; r++, row += stride) {
    OPAQUE(row);
    UNROLLED for (int v = 0; v < tile.width; v++) sums[r][v] += scale * read_lanes(tile, row, v);
  }
}

INLINE void run_tile(int height, int width, bool has_part, Strip strip, size_t column) {
  Vector sums[TALLEST][2], factors[2];
  Tile tile = {height, width, has_part, first_lanes((strip.columns - 1) % LANES + 1)};
  const Real *right = strip.right + column, *left = strip.left;
  UNROLLED for (int v = 0; v < width; v++) factors[v] = read_lanes(tile, right, v);
  EACH_ROW for (int r = 0; r < height; r++) {
    UNROLLED for (int v = 0; v < width; v++) sums[r][v] = splat(left[r]) * factors[v];
  }
  for (size_t k = 1; k < strip.depth; k++) {
    left += LEFT_STRIDE, right += strip.stride;
    UNROLLED for (int v = 0; v < width; v++) factors[v] = read_lanes(tile, right, v);
    EACH_ROW for (int r = 0; r < height; r++) {
      Vector factor = splat(left[r]);
      UNROLLED for (int v = 0; v < width; v++) sums[r][v] =
          multiply_add(factor, factors[v], sums[r][v]);
    }
  }
  if (strip.addend != NULL && strip.addend_scale == 1)
    add_rows(tile, sums, strip.addend + column, strip.addend_stride, 1);
  else if (strip.addend != NULL)
    add_rows(tile, sums, strip.addend + column, strip.addend_stride, strip.addend_scale);
  if (strip.subtrahend != NULL) add_rows(tile, sums, strip.subtrahend + column, strip.stride, -1);
  Real *out = strip.out + column;
  EACH_ROW for (int r = 0; r < height; r++, out += strip.stride) {
    OPAQUE(out);
    UNROLLED for (int v = 0; v < width; v++) {
      if (has_part && v == width - 1)
        store_part(out + v * LANES, tile.part, sums[r][v]);
      else
        store(out + v * LANES, sums[r][v]);
    }
  }
}

INLINE void run_strip(int height, Strip strip) {
  size_t column = 0;
  for (; column + 2 * LANES <= strip.columns; column += 2 * LANES) {
    lookahead_fetch(strip.ahead, LANES * 5 / 8);
    run_tile(height, 2, false, strip, column);
  }
  if (column + LANES < strip.columns)
    run_tile(height, 2, true, strip, column);
  else if (column < strip.columns)
    run_tile(height, 1, true, strip, column);
}

#ifdef VARIANT_AVX512
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#else
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

#define DEFINE_STRIP(height)                                                                       \
  static void strip_##height(const Strip *strip) { run_strip(height, *strip); }
EACH_HEIGHT(DEFINE_STRIP)

#define CALL_STRIP(height)                                                                         \
  case height: strip_##height(strip); break;
static void run_rows(size_t height, const Strip *strip) {
  switch (height) { EACH_HEIGHT(CALL_STRIP) }
}

INLINE void scale_step(Real *scaled, const Real *left, size_t height, Vector scale) {
  UNROLLED for (size_t at = 0; at < TALLEST; at += LANES) {
    store(scaled + at, at == 0 || at < height
                           ? scale * load_part(left + at, first_lanes(smaller(LANES, height - at)))
                           : scale);
  }
}

void VARIANT(shallow)(const ProductPart *part, void *scratch) {
  (void)scratch;
  const Product *product = part->whole;
  const Factors *factors = &part->factors;
  _Alignas(VECTOR_BYTES) Real scaled[SHALLOW_DEPTH * LEFT_STRIDE];
  Strip strip = {product->depth,
                 part->columns,
                 product->columns,
                 product->addend == ADDEND_FULL ? product->columns : 0,
                 scaled,
                 factors->right,
                 .addend_scale = (Real)factors->scales.addend,
                 .ahead = lookahead()};
  Vector scale = splat((Real)factors->scales.product);
  /* What is updated in place was most likely just read from the start, and soon will be again.
   * Its end is then in the cache now, and its start will be next time. */
  for (size_t row = part->rows, height; row > 0;) {
    row -= height = even_piece(row, TALLEST);
    size_t k = 0;
    do
      scale_step(scaled + k * LEFT_STRIDE, (const Real *)factors->left + k * product->rows + row,
                 height, scale);
    while (++k < strip.depth);
    strip.out = (Real *)factors->out + row * strip.stride;
    if (product->addend != ADDEND_NONE)
      strip.addend = (const Real *)factors->addend + row * strip.addend_stride;
    if (factors->subtrahend != NULL)
      strip.subtrahend = (const Real *)factors->subtrahend + row * strip.stride;
    run_rows(height, &strip);
  }
}
