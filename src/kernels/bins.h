/* Puts the numbers of a table into bins, and adds up values by bin. */
#ifndef HANSA_KERNELS_BINS_H
#define HANSA_KERNELS_BINS_H

#include "types/dtype.h"

#include <stddef.h>
#include <stdint.h>

/* A table of bins, row by row. */
typedef struct {
  DType dtype; /* uint8 or uint16 */
  size_t row_count, column_count;
} BinTable;

static inline size_t bin_at(DType dtype, const void *bins, size_t index) {
  return dtype == DTYPE_UINT8 ? ((const uint8_t *)bins)[index] : ((const uint16_t *)bins)[index];
}

size_t bins_scratch_bytes(size_t edge_count);
/* Each column has that many edges, below 2^16. Whatever their order, a bin is from 0 to the count.
 */
void bins_find(BinTable table, size_t edge_count, void *bins, const float *numbers,
               const float *edges, void *scratch);

/* The totals are [groups, keys, cells, channels]. */
typedef struct {
  BinTable table;
  size_t group_count, key_count, cell_count, channel_count;
} Histogram;

typedef struct {
  const int64_t *values; /* [groups, channels, rows] */
  const int32_t *keys;   /* [groups, rows] */
  const void *bins;
  const int32_t *starts; /* each column's first cell */
} HistogramRows;

size_t histogram_scratch_bytes(const Histogram *histogram);
/* Adds to the totals, which wrap. It passes over a key or a cell that they do not have. */
void histogram_add(const Histogram *histogram, int64_t *totals, const HistogramRows *rows,
                   void *scratch);

#endif
