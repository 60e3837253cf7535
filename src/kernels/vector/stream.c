/* Products with a large right operand, such as a layer's weights, which may be stored in 16 bits.
 * It is read once for each block of rows, a panel at a time. A panel is widened into the first
 * cache, and the next one is fetched from memory while the rows pass over it.
 *
 * To multiply in bfloat16, each two runs of the packed operands are then made into one, with a pair
 * of numbers in each word. */
#include "kernels/vector/panel.h"

#ifndef VARIANT_FLOAT64

/* Tiles have two heights, which between them cover any number of rows with little to spare. The
 * left operand is packed in runs of RUN steps of depth, row after row of a tile. If it is
 * transposed, a run has step after step instead. */
enum { TALL = LANES == 16 ? 12 : 6, SHORT = TALL * 2 / 3, RUN = 8 };
enum { PANEL_DEPTH = LANES == 16 ? STREAM_DEPTH / 2 : STREAM_DEPTH };
enum {
  MOST_LINES = (STREAM_DEPTH + STREAM_PANEL) * (STREAM_PANEL * sizeof(Real) / CACHE_LINE + 1)
};

/* One block of the left operand, and the panel that it is meeting. */
typedef struct {
  size_t rows, tall_rows, depth, columns;
  bool transposed, paired;
  const Real *left, *panel, *addend; /* the addend is NULL for none */
  Real *out;
  size_t out_stride, addend_stride;
  Real scale, addend_scale;
  uintptr_t next_panel;
  size_t line_count, lines_per_tile, lines[MOST_LINES]; /* of a panel, from its first byte */
} Pass;

typedef Real Run __attribute__((vector_size(RUN * sizeof(Real)), aligned(sizeof(Real))));
typedef Vector Sums[TALL][2];
#define EACH_ROW _Pragma("GCC unroll 12")

/* Into the first cache, and the second. The address may lie past the end of an operand. */
INLINE void fetch_near(uintptr_t address) {
  __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}
INLINE void fetch(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#ifdef VARIANT_AVX512
/* These two are written out, so that the rest can be compiled for processors that lack them. */
INLINE Vector multiply_pairs(Vector a, Vector b, Vector sum) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
  return sum;
}

INLINE Vector pairs_of(Vector first, Vector second) {
  static const uint16_t order[] = {0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
                                   8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  __m512i both;
  __asm__("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both) : "v"(second), "v"(first));
  return (Vector)_mm512_permutexvar_epi16(_mm512_loadu_si512(order), both);
}
#else
#define pairs_of(first, second) (first) /* never reached */
#endif

/* Each run is `length` numbers. `out` may be the source, or lie before it. */
static void pair_runs(Real *out, const Real *source, size_t length, size_t run_count) {
  for (size_t run = 0; run < run_count; run += 2, source += 2 * length, out += length)
    for (size_t at = 0; at < length; at += LANES)
      store(out + at, pairs_of(load(source + at), load(source + length + at)));
}

typedef struct {
  bool transposed, paired;
} Form;

INLINE Vector multiply_as(Form form, Vector a, Vector b, Vector sum) {
#ifdef VARIANT_AVX512
  if (form.paired) return multiply_pairs(a, b, sum);
#endif
  (void)form;
  return multiply_add(a, b, sum);
}

INLINE void accumulate(int height, Form form, const Pass *pass, const Real *left, size_t line,
                       Sums sums) {
  size_t end = smaller(line + pass->lines_per_tile, pass->line_count);
  EACH_ROW for (int r = 0; r < height; r++) sums[r][0] = sums[r][1] = splat(0);
  size_t depth = pass->depth >> form.paired;
  for (; line + depth / RUN < end; line++) fetch(pass->next_panel + pass->lines[line]);
  const Real *panel = pass->panel, *last = panel + depth * STREAM_PANEL;
  do {
    if (line < end) fetch(pass->next_panel + pass->lines[line++]);
    UNROLLED for (size_t at = 0; at < height * sizeof(Run); at += CACHE_LINE)
        fetch_near((uintptr_t)left + 2 * TALL * sizeof(Run) + at);
    /* Unrolled further, it would leave a compiler short of registers. */
    _Pragma("GCC unroll 2") for (int k = 0; k < RUN; k++, panel += STREAM_PANEL) {
      Vector low = load(panel), high = load(panel + LANES);
      EACH_ROW for (int r = 0; r < height; r++) {
        Vector factor = splat(left[form.transposed ? k * height + r : r * RUN + k]);
        sums[r][0] = multiply_as(form, factor, low, sums[r][0]);
        sums[r][1] = multiply_as(form, factor, high, sums[r][1]);
      }
    }
    left += height * RUN;
  } while (panel < last);
}

static void finish_edge(const Pass *pass, size_t row, size_t height, Sums sums) {
  for (size_t r = 0; r < height && row < pass->rows; r++, row++)
    for (size_t at = 0; at < pass->columns; at += LANES) {
      Part part = first_lanes(smaller(LANES, pass->columns - at));
      Vector base = splat(0);
      if (pass->addend != NULL)
        base = pass->addend_scale * load_part(pass->addend + row * pass->addend_stride + at, part);
      store_part(pass->out + row * pass->out_stride + at, part,
                 multiply_add(sums[r][at / LANES], splat(pass->scale), base));
    }
}

INLINE void finish(int height, const Pass *pass, size_t row, Sums sums) {
  Vector scale = splat(pass->scale), addend_scale = splat(pass->addend_scale);
  size_t out_stride = pass->out_stride, addend_stride = pass->addend_stride;
  Real *out = pass->out + row * out_stride;
  const Real *addend = pass->addend;
  EACH_ROW for (int r = 0; r < height; r++, out += out_stride) {
    UNROLLED for (int v = 0; v < 2; v++) {
      Vector base = splat(0);
      if (addend != NULL)
        base = addend_scale * load(addend + (row + r) * addend_stride + v * LANES);
      store(out + v * LANES, multiply_add(sums[r][v], scale, base));
    }
  }
}

INLINE void run_tile(int height, Form form, const Pass *pass, size_t row, size_t line) {
  Sums sums, copy;
  EACH_ROW for (int r = 0; r < height; r++) {
    uintptr_t out = (uintptr_t)pass->out + (row + r) * pass->out_stride * sizeof(Real);
    UNROLLED for (size_t at = 0; at < 2 * VECTOR_BYTES; at += CACHE_LINE) fetch_near(out + at);
  }
  accumulate(height, form, pass, pass->left + row * (pass->depth >> form.paired), line, sums);
  if (row + height <= pass->rows && pass->columns == STREAM_PANEL) {
    finish(height, pass, row, sums);
    return;
  }
  /* Passing the sums themselves would keep them out of the registers. */
  EACH_ROW for (int r = 0; r < height; r++) copy[r][0] = sums[r][0], copy[r][1] = sums[r][1];
  finish_edge(pass, row, height, copy);
}

INLINE void run_tiles(Form form, const Pass *pass) {
  size_t row = 0, line = 0;
  for (; row < pass->tall_rows; row += TALL, line += pass->lines_per_tile)
    run_tile(TALL, form, pass, row, line);
  for (; row < pass->rows; row += SHORT, line += pass->lines_per_tile)
    run_tile(SHORT, form, pass, row, line);
}

#define DEFINE_TILES(name, transposed, paired)                                                     \
  static __attribute__((noinline)) void name(const Pass *pass) {                                   \
    run_tiles((Form){transposed, paired}, pass);                                                   \
  }
DEFINE_TILES(run_plain_tiles, false, false)
DEFINE_TILES(run_turned_tiles, true, false)
#ifdef VARIANT_AVX512
DEFINE_TILES(run_paired_tiles, false, true)
DEFINE_TILES(run_turned_paired_tiles, true, true)
#endif

static void run_some_tiles(const Pass *pass) {
#ifdef VARIANT_AVX512
  if (pass->paired) {
    (pass->transposed ? run_turned_paired_tiles : run_paired_tiles)(pass);
    return;
  }
#endif
  (pass->transposed ? run_turned_tiles : run_plain_tiles)(pass);
}

/* How many of the rows go in tall tiles. */
static size_t count_tall_rows(size_t rows) {
  size_t tiles = divide_up(rows, TALL), spare = (tiles * TALL - rows) / (TALL - SHORT);
  return (tiles - smaller(spare, tiles)) * TALL;
}

/* Zeros fill the last run. */
INLINE void pack_row(Real *packed, size_t height, const Real *row, size_t count, size_t depth) {
  size_t k = 0;
  for (; k + RUN <= count; k += RUN) *(Run *)(packed + k * height) = *(const Run *)(row + k);
  for (; k < depth; k++) packed[k / RUN * RUN * height + k % RUN] = k < count ? row[k] : 0;
}

/* Element (i, k) is left[i * stride + k], for k below `count`. Rows of zeros fill the last tile. */
static void pack_left(const Pass *pass, Real *packed, const Real *left, size_t stride,
                      size_t count) {
  size_t rows = pass->rows, depth = pass->depth;
  for (size_t row = 0, height; row < rows; row += height, packed += height * depth) {
    height = row < pass->tall_rows ? TALL : SHORT;
    for (size_t r = 0; r < height; r++)
      if (row + r < rows)
        pack_row(packed + r * RUN, height, left + (row + r) * stride, count, depth);
      else
        pack_row(packed + r * RUN, height, left, 0, depth);
  }
}

/* Element (i, k) is left[k * stride + i]. A run is read in the order that it lies. */
static void pack_turned_left(const Pass *pass, Real *packed, const Real *left, size_t stride,
                             size_t count) {
  size_t rows = pass->rows, depth = pass->depth;
  for (size_t first = 0; first < depth; first += RUN)
    for (size_t row = 0, height; row < rows; row += height) {
      height = row < pass->tall_rows ? TALL : SHORT;
      for (size_t at = 0; at < height; at += LANES) {
        size_t width = smaller(LANES, height - at);
        size_t real = row + at < rows ? smaller(width, rows - row - at) : 0;
        Part kept = first_lanes(width), read = first_lanes(larger(real, 1));
        for (size_t k = first; k < first + RUN; k++) {
          if (k + RUN < count && real > 0) __builtin_prefetch(left + (k + RUN) * stride + row + at);
          store_part(packed + row * depth + k * height + at, kept,
                     k < count && real > 0 ? load_part(left + k * stride + row + at, read)
                                           : splat(0));
        }
      }
    }
}

static void pair_left(const Pass *pass, Real *packed) {
  for (size_t row = 0, height; row < pass->rows; row += height) {
    height = row < pass->tall_rows ? TALL : SHORT;
    pair_runs(packed + row * pass->depth / 2, packed + row * pass->depth, height * RUN,
              pass->depth / RUN);
  }
}

static void list_lines(Pass *pass, const Panel *panel) {
  size_t count = panel->transposed ? STREAM_PANEL : panel->depth;
  size_t byte_count = (panel->transposed ? panel->depth : STREAM_PANEL) * dtype_size(panel->dtype);
  pass->line_count = 0;
  for (size_t i = 0; i < count; i++)
    for (size_t at = 0; at < byte_count + (panel->transposed ? CACHE_LINE : 0); at += CACHE_LINE)
      pass->lines[pass->line_count++] =
          i * panel->stride + smaller(at + CACHE_LINE, byte_count) - 1;
  pass->lines_per_tile = divide_up(pass->line_count, (pass->rows - 1) / TALL + 1);
}

/* `after` is the first panel of the next block. */
static void run_panels(Pass *pass, Panel panel, size_t columns, uintptr_t after, Real *packed) {
  size_t step = STREAM_PANEL * (panel.transposed ? panel.stride : dtype_size(panel.dtype));
  list_lines(pass, &panel);
  pass->panel = packed;
  for (;; columns -= STREAM_PANEL) {
    pass->columns = panel.columns = smaller(columns, STREAM_PANEL);
    pass->next_panel = columns > STREAM_PANEL ? (uintptr_t)panel.source + step : after;
    pack_panel(&panel, packed, pass->depth);
    if (pass->paired) pair_runs(packed, packed, RUN * STREAM_PANEL, pass->depth / RUN);
    run_some_tiles(pass);
    if (columns <= STREAM_PANEL) return;
    panel.source += step;
    pass->out += STREAM_PANEL;
    if (pass->addend != NULL) pass->addend += STREAM_PANEL;
  }
}

void VARIANT(stream)(const ProductPart *part, void *scratch) {
  const Product *product = part->whole;
  const Real *left = part->factors.left, *addend = part->factors.addend;
  Scales scales = part->factors.scales;
  size_t columns = product->columns, depth = product->depth;
  size_t size = dtype_size(product_right_dtype(product));
  Panel panel = {.dtype = product_right_dtype(product),
                 .transposed = product->transpose_right,
                 .stride = (product->transpose_right ? depth : columns) * size};
  size_t step = panel.transposed ? size : panel.stride;
  Real *packed = (Real *)scratch + STREAM_DEPTH * STREAM_WIDEST_PANEL;
  Pass pass = {.left = packed,
               .out_stride = columns,
               .scale = (Real)scales.product,
               .transposed = product->transpose_left,
               .paired = product->rounds};
  for (size_t row = 0; row < part->rows; row += pass.rows) {
    pass.rows = even_piece(part->rows - row, STREAM_ROWS);
    pass.tall_rows = count_tall_rows(pass.rows);
    for (size_t k = 0; k < depth; k += pass.depth) {
      pass.depth = round_up(even_piece(depth - k, pass.paired ? STREAM_DEPTH : PANEL_DEPTH),
                            RUN << pass.paired);
      panel.depth = smaller(pass.depth, depth - k);
      panel.source = (const char *)part->factors.right + k * step;
      pass.out = (Real *)part->factors.out + row * columns;
      pass.addend_stride = k == 0 && product->addend == ADDEND_ROW ? 0 : columns;
      pass.addend_scale = k == 0 ? (Real)scales.addend : 1;
      pass.addend = k > 0 ? pass.out : NULL;
      if (k == 0 && product->addend != ADDEND_NONE) pass.addend = addend + row * pass.addend_stride;
      if (pass.transposed)
        pack_turned_left(&pass, packed, left + k * product->rows + row, product->rows, panel.depth);
      else
        pack_left(&pass, packed, left + row * depth + k, depth, panel.depth);
      if (pass.paired) pair_left(&pass, packed);
      run_panels(&pass, panel, part->columns, (uintptr_t)panel.source + panel.depth * step,
                 scratch);
    }
  }
}

#endif
