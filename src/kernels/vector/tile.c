#include "kernels/vector/tile.h"

/* A tile is `rows` by `vectors`, both constants. At the edge, its last vector may be partial. */
typedef struct {
  int rows, vectors;
  bool edge;
} Tile;

typedef Vector Sums[TILE_ROWS][TILE_VECTORS];

INLINE Vector load_vector(Tile tile, const Real *row, int v, Part part) {
  return tile.edge && v == tile.vectors - 1 ? load_part(row + v * LANES, part)
                                            : load(row + v * LANES);
}

INLINE void accumulate(Tile tile, const Block *block, size_t row, const Real *right, Part part,
                       Sums sums) {
  const Real *left[TILE_ROWS];
  UNROLLED for (int r = 0; r < tile.rows; r++) {
    left[r] = block->left + block->row_offsets[row + r];
    UNROLLED for (int v = 0; v < tile.vectors; v++) sums[r][v] = splat(0);
  }
  const size_t *next = block->depth_offsets, *end = next + block->depth;
  size_t stride = block->right_stride;
  do {
    size_t offset = *next;
    Vector columns[TILE_VECTORS];
    UNROLLED for (int v = 0; v < tile.vectors; v++) {
      columns[v] = load_vector(tile, right, v, part);
    }
    UNROLLED for (int r = 0; r < tile.rows; r++) {
      Vector factor = splat(left[r][offset]);
      UNROLLED for (int v = 0; v < tile.vectors; v++) {
        sums[r][v] = multiply_add(factor, columns[v], sums[r][v]);
      }
    }
    right += stride;
  } while (++next != end);
}

INLINE void store_row(Tile tile, Real *out, Part part, const Vector *values) {
  OPAQUE(out);
  UNROLLED for (int v = 0; v < tile.vectors; v++) {
    if (tile.edge && v == tile.vectors - 1)
      store_part(out + v * LANES, part, values[v]);
    else
      store(out + v * LANES, values[v]);
  }
}

typedef enum { ALONE, WITH_ADDEND, WITH_SCALED_ADDEND, ROW_BY_ROW } Ending;

/* All is read before any is written, unless rows overlap. A load would have to wait for a partial
 * store whose unused lanes it touches. */
INLINE void finish(Tile tile, Ending ending, const Block *block, size_t row, size_t column,
                   Part part, Sums sums) {
  Vector scale = splat(block->scale), addend_scale = splat(block->addend_scale);
  Real *out = block->out + column;
  const Real *addend = ending == ALONE ? out : block->addend + column;
  const size_t *offsets = block->out_offsets + row;
  size_t addend_mask = block->one_addend_row ? 0 : SIZE_MAX;
  OPAQUE(offsets);
  UNROLLED for (int r = 0; r < tile.rows; r++) {
    const Real *source = addend + (offsets[r] & addend_mask);
    if (ending != ALONE) OPAQUE(source);
    UNROLLED for (int v = 0; v < tile.vectors; v++) {
      Vector base = ending == ALONE ? splat(0) : load_vector(tile, source, v, part);
      if (ending == WITH_SCALED_ADDEND) base *= addend_scale;
      sums[r][v] = ending == ALONE ? sums[r][v] * scale : multiply_add(sums[r][v], scale, base);
    }
    if (ending == ROW_BY_ROW) store_row(tile, out + offsets[r], part, sums[r]);
  }
  if (ending == ROW_BY_ROW) return;
  OPAQUE(offsets);
  UNROLLED for (int r = 0; r < tile.rows; r++) store_row(tile, out + offsets[r], part, sums[r]);
}

/* A deep tile leaves time for its results' lines to come from a far cache. */
INLINE void prefetch_results(Tile tile, const Block *block, size_t row, size_t column) {
  enum { SHALLOWEST = 16 };
  if (block->depth < SHALLOWEST) return;
  UNROLLED for (int r = 0; r < tile.rows; r++) {
    const Real *out = block->out + block->out_offsets[row + r] + column;
    UNROLLED for (int at = 0; at < tile.vectors * VECTOR_BYTES; at += CACHE_LINE)
        __builtin_prefetch((const char *)out + at, 1);
  }
}

/* Covers every whole panel of some rows or, at the edge, what is left after them. */
INLINE void run_tiles(Tile tile, const Block *block, size_t row, size_t end) {
  size_t whole = block->columns / PANEL;
  Part part = first_lanes((block->columns - 1) % LANES + 1);
  Lookahead *ahead = lookahead();
  for (; row < end; row += tile.rows)
    for (size_t panel = tile.edge ? whole : 0; panel < whole + tile.edge; panel++) {
      Sums sums;
      lookahead_fetch(ahead, PANEL * 3 / 16);
      prefetch_results(tile, block, row, panel * PANEL);
      accumulate(tile, block, row, block->right + panel * block->panel_stride, part, sums);
      if (block->addend == NULL)
        finish(tile, ALONE, block, row, panel * PANEL, part, sums);
      else if (block->rows_overlap)
        finish(tile, ROW_BY_ROW, block, row, panel * PANEL, part, sums);
      else if (!block->scales_addend)
        finish(tile, WITH_ADDEND, block, row, panel * PANEL, part, sums);
      else
        finish(tile, WITH_SCALED_ADDEND, block, row, panel * PANEL, part, sums);
    }
}

typedef void TileKernel(const Block *block, size_t row, size_t end);

/* Width 0 stands for whole panels. */
#define EACH_HEIGHT(X, width)                                                                      \
  X(1, width) X(2, width) X(3, width) X(4, width) X(5, width) X(6, width)
#ifdef VARIANT_AVX512
#define EACH_TILE(X)                                                                               \
  EACH_HEIGHT(X, 0) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 0) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

#define DEFINE_TILE(height, width)                                                                 \
  static void tile_##height##_##width(const Block *block, size_t row, size_t end) {                \
    run_tiles((Tile){height, (width) == 0 ? TILE_VECTORS : (width), (width) != 0}, block, row,     \
              end);                                                                                \
  }
EACH_TILE(DEFINE_TILE)

#define LIST_TILE(height, width) [height][width] = tile_##height##_##width,
static TileKernel *const tiles[TILE_ROWS + 1][TILE_VECTORS + 1] = {EACH_TILE(LIST_TILE)};

/* Rows go in strips, so that the edge finds their left operand still in the cache. */
static void run_strips(const Block *block, size_t height, size_t row, size_t end) {
  size_t edge = divide_up(block->columns % PANEL, LANES);
  for (size_t next; row < end; row = next) {
    next = edge > 0 && block->columns > PANEL ? row + height : end;
    if (block->columns >= PANEL) tiles[height][0](block, row, next);
    if (edge > 0) tiles[height][edge](block, row, next);
  }
}

/* A short tile is slow, so many tiles each give up a row sooner than one gives up many. */
void multiply_block(const Block *block) {
  size_t count = divide_up(block->rows, TILE_ROWS), height = TILE_ROWS;
  while (height > 1 && count * (height - 1) >= block->rows) height--;
  size_t middle = (block->rows - count * (height - 1)) * height;
  run_strips(block, height, 0, middle);
  run_strips(block, height - 1, middle, block->rows);
}
