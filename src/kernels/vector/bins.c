/* Finds bins through an index, in which one comparison of vectors settles a choice among FAN. */
#include "kernels/vector/vector.h"

enum { FAN = 16, MOST_LEVELS = 4 };

/* Each level above the edges has the last number of each full group below. NaN pads them all. */
typedef struct {
  const Real *levels[MOST_LEVELS]; /* the edges first */
  int count;
} Index;

static Index build_index(Real *room, const Real *edges, size_t count) {
  Index index = {0};
  memcpy(room, edges, count * sizeof *room);
  for (;; room += count + FAN, count /= FAN) {
    index.levels[index.count++] = room;
    for (size_t i = 0; i < FAN; i++) room[count + i] = NAN;
    if (count < FAN) return index;
    for (size_t i = 0; i < count / FAN; i++) room[count + FAN + i] = room[i * FAN + FAN - 1];
  }
}

INLINE size_t search(Index index, int level_count, Real number) {
  size_t place = 0;
  UNROLLED for (int level = level_count - 1; level >= 0; level--) {
    const Real *group = index.levels[level] + place * FAN;
    place *= FAN;
    UNROLLED for (size_t at = 0; at < FAN; at += LANES) place +=
        count_at_most(load(group + at), splat(number));
  }
  return place;
}

INLINE void search_column(BinTable table, Index index, int level_count, void *bins,
                          const Real *numbers) {
  size_t end = table.row_count * table.column_count;
  if (table.dtype == DTYPE_UINT8)
    for (size_t at = 0; at < end; at += table.column_count)
      ((uint8_t *)bins)[at] = (uint8_t)search(index, level_count, numbers[at]);
  else
    for (size_t at = 0; at < end; at += table.column_count)
      ((uint16_t *)bins)[at] = (uint16_t)search(index, level_count, numbers[at]);
}

void VARIANT(find_bins)(BinTable table, size_t edge_count, void *bins, const void *numbers,
                        const void *edges, void *scratch) {
  Index index = build_index(scratch, edges, edge_count);
  switch (index.count) { /* as a constant, which keeps the levels in registers */
  case 1: search_column(table, index, 1, bins, numbers); break;
  case 2: search_column(table, index, 2, bins, numbers); break;
  case 3: search_column(table, index, 3, bins, numbers); break;
  default: search_column(table, index, MOST_LEVELS, bins, numbers);
  }
}
