#include "kernels/bins.h"

#include <string.h>

#include "kernels/variant.h"

/* ---- Finding bins ---- */

/* A block of rows stays in the cache while its columns take turns. */
enum { BLOCK_BYTES = 512 * 1024, FEWEST_BLOCK_ROWS = 1024, EDGES_A_ROW = 128 };

/* The edges, their index and its padding. */
size_t bins_scratch_bytes(size_t edge_count) { return (2 * edge_count + 128) * sizeof(float); }

/* For so few rows that an index of the edges would not pay. */
static void bisect_all(BinTable table, size_t edge_count, void *bins, const float *numbers,
                       const float *edges) {
  for (size_t column = 0; column < table.column_count; column++, edges += edge_count)
    for (size_t row = 0, at = column; row < table.row_count; row++, at += table.column_count) {
      size_t bin = 0;
      for (size_t left = edge_count; left > 0; left /= 2)
        bin += (edges[bin + left / 2] <= numbers[at]) * (left - left / 2);
      if (table.dtype == DTYPE_UINT8)
        ((uint8_t *)bins)[at] = (uint8_t)bin;
      else
        ((uint16_t *)bins)[at] = (uint16_t)bin;
    }
}

void bins_find(BinTable table, size_t edge_count, void *bins, const float *numbers,
               const float *edges, void *scratch) {
  if (table.row_count * EDGES_A_ROW < edge_count) {
    bisect_all(table, edge_count, bins, numbers, edges);
    return;
  }
  BinKernel *find = variant_for(DTYPE_FLOAT32)->find_bins;
  size_t width = table.column_count,
         block = larger(BLOCK_BYTES / sizeof(float) / larger(width, 1), FEWEST_BLOCK_ROWS);
  for (size_t first = 0; first < table.row_count; first += block)
    for (size_t at = first * width, column = 0; column < width; column++, at++)
      find((BinTable){table.dtype, smaller(block, table.row_count - first), width}, edge_count,
           (char *)bins + at * dtype_size(table.dtype), numbers + at, edges + column * edge_count,
           scratch);
}

/* ---- Histograms ---- */

/* Rows are sorted by key, a chunk at a time, so that one key's totals stay in the cache. A few
 * columns' totals fit in the first cache, so a block of those rows is read once for each few. */
enum { CHUNK_ROWS = 1 << 17, BLOCK_ROWS = 4096, TILE_COLUMNS = 7, ROWS_AHEAD = 16 };

typedef uint64_t Pair __attribute__((vector_size(16), aligned(8), may_alias));

/* Some rows of one key. */
typedef struct {
  const Histogram *histogram;
  const HistogramRows *all;
  uint64_t *totals;       /* of the key */
  const uint32_t *rows;   /* ROWS_AHEAD more can be read */
  const uint64_t *values; /* [rows, channels] */
  size_t count;
} Block;

INLINE void add_cell(uint64_t *total, const uint64_t *values, size_t channels) {
  if (channels == 2)
    *(Pair *)total += *(const Pair *)values;
  else
    for (size_t channel = 0; channel < channels; channel++) total[channel] += values[channel];
}

/* `width` columns from the first. Unless `checks`, any bin of theirs must have a cell. */
INLINE void add_tile(const Block *block, DType dtype, size_t channels, size_t width, bool checks,
                     size_t first) {
  size_t starts[TILE_COLUMNS], cell_count = block->histogram->cell_count;
  for (size_t i = 0; i < width; i++) starts[i] = (size_t)block->all->starts[first + i];
  size_t size = dtype == DTYPE_UINT8 ? 1 : 2, stride = block->histogram->table.column_count * size;
  const char *bins = (const char *)block->all->bins + first * size;
  const uint32_t *rows = block->rows, *end = rows + block->count;
  uint64_t *totals = block->totals;
  for (const uint64_t *values = block->values; rows < end; rows++, values += channels) {
    const char *own = bins + *rows * stride;
    uint64_t copy[2] = {values[0], values[channels - 1]}; /* which no write can change */
    __builtin_prefetch(bins + rows[ROWS_AHEAD] * stride);
    UNROLLED for (size_t i = 0; i < width; i++) {
      size_t cell = starts[i] + bin_at(dtype, own, i);
      if (!checks || cell < cell_count)
        add_cell(totals + cell * channels, channels <= 2 ? copy : values, channels);
    }
  }
}

static bool has_every_cell(const Block *block, size_t first) {
  for (const int32_t *start = block->all->starts + first, *end = start + TILE_COLUMNS; start < end;
       start++)
    if (*start < 0 || (size_t)*start + UINT8_MAX >= block->histogram->cell_count) return false;
  return true;
}

INLINE void add_columns(const Block *block, DType dtype, size_t channels) {
  size_t first = 0, count = block->histogram->table.column_count;
  for (; channels == 2 && first + TILE_COLUMNS <= count; first += TILE_COLUMNS)
    if (dtype == DTYPE_UINT8 && has_every_cell(block, first))
      add_tile(block, dtype, channels, TILE_COLUMNS, false, first);
    else
      add_tile(block, dtype, channels, TILE_COLUMNS, true, first);
  for (; first + 2 <= count; first += 2) add_tile(block, dtype, channels, 2, true, first);
  if (first < count) add_tile(block, dtype, channels, 1, true, first);
}

INLINE void add_channels(const Block *block, DType dtype) {
  switch (block->histogram->channel_count) { /* as a constant, which removes the inner loop */
  case 1: add_columns(block, dtype, 1); break;
  case 2: add_columns(block, dtype, 2); break;
  default: add_columns(block, dtype, block->histogram->channel_count);
  }
}

static void add_block(const Block *block) {
  if (block->histogram->table.dtype == DTYPE_UINT8)
    add_channels(block, DTYPE_UINT8);
  else
    add_channels(block, DTYPE_UINT16);
}

static size_t chunk_rows(const Histogram *histogram) {
  return smaller(histogram->table.row_count, CHUNK_ROWS);
}

size_t histogram_scratch_bytes(const Histogram *histogram) {
  size_t rows = chunk_rows(histogram);
  return smaller(rows, BLOCK_ROWS) * histogram->channel_count * sizeof(uint64_t) +
         (2 * rows + ROWS_AHEAD + histogram->key_count + 2) * sizeof(uint32_t);
}

/* Lists the rows that have one of the keys, by key. Each key's then end at its place in `ends`. */
static void sort_rows(const int32_t *keys, size_t first, size_t count, size_t key_count,
                      uint32_t *rows, uint32_t *ends, uint32_t *spare) {
  uint32_t kept = 0, *listed = key_count > 1 ? spare : rows;
  for (size_t row = first; row < first + count; row++) {
    listed[kept] = (uint32_t)row;
    kept += (size_t)keys[row] < key_count;
  }
  memset(rows + kept, 0, ROWS_AHEAD * sizeof *rows);
  memset(ends, 0, (key_count + 2) * sizeof *ends);
  if (key_count == 1) ends[0] = kept;
  if (key_count <= 1) return;
  for (size_t i = 0; i < kept; i++) ends[keys[listed[i]] + 1]++;
  for (size_t key = 1; key < key_count; key++) ends[key] += ends[key - 1];
  for (size_t i = 0; i < kept; i++) rows[ends[keys[listed[i]]]++] = listed[i];
}

static void add_key(Block block, const int64_t *values, uint64_t *gathered) {
  size_t channels = block.histogram->channel_count, row_count = block.histogram->table.row_count;
  block.values = gathered;
  for (size_t left = block.count; left > 0; left -= block.count, block.rows += block.count) {
    size_t count = block.count = smaller(left, BLOCK_ROWS);
    for (size_t channel = 0; channel < channels; channel++)
      for (size_t i = 0; i < count; i++)
        gathered[i * channels + channel] = (uint64_t)values[channel * row_count + block.rows[i]];
    add_block(&block);
  }
}

void histogram_add(const Histogram *histogram, int64_t *totals, const HistogramRows *rows,
                   void *scratch) {
  size_t row_count = histogram->table.row_count, chunk = chunk_rows(histogram),
         channels = histogram->channel_count, key_count = histogram->key_count;
  uint64_t *gathered = scratch;
  uint32_t *sorted = (uint32_t *)(gathered + smaller(chunk, BLOCK_ROWS) * channels),
           *spare = sorted + chunk + ROWS_AHEAD, *ends = spare + chunk;
  for (size_t group = 0; channels > 0 && group < histogram->group_count; group++)
    for (size_t first = 0; first < row_count; first += chunk) {
      sort_rows(rows->keys + group * row_count, first, smaller(chunk, row_count - first), key_count,
                sorted, ends, spare);
      for (size_t key = 0, start = 0; key < key_count; start = ends[key++]) {
        int64_t *own = totals + (group * key_count + key) * histogram->cell_count * channels;
        add_key((Block){histogram, rows, (uint64_t *)own, sorted + start, NULL, ends[key] - start},
                rows->values + group * channels * row_count, gathered);
      }
    }
}
