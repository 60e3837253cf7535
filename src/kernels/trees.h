/* Walks rows down decision trees. */
#ifndef HANSA_KERNELS_TREES_H
#define HANSA_KERNELS_TREES_H

#include <stdbool.h>

#include "kernels/bins.h"

/* One level of several trees, each of which has `node_count` nodes there. */
typedef struct {
  BinTable table;
  size_t tree_count, node_count, bin_count;
} Descent;

/* `nodes` and `out` are [trees, rows], `columns` is [trees, nodes], and `children` is [trees,
 * nodes, bins]. False if a node, a column or a bin is out of range. */
bool descent_run(const Descent *descent, int32_t *out, const int32_t *nodes, const void *bins,
                 const int32_t *columns, const int32_t *children);

/* Full trees, whose node i has the children 2i + 1 and 2i + 2. Each round has one for each output.
 */
typedef struct {
  size_t row_count, column_count, round_count, output_count;
  size_t depth, side_count;
} Walk;

typedef struct {
  const uint8_t *is_category; /* [columns] */
  const int32_t *columns;     /* [rounds, outputs, nodes] */
  const float *thresholds;    /* likewise */
  const uint8_t *sides;       /* [rounds, outputs, nodes, sides] */
  const float *leaves;        /* [rounds, outputs, nodes + 1] */
} Trees;

/* `out` is [rows, outputs]. Each adds its leaves in order of round, from zero. It cannot fail,
 * since a failure could tell of a row: a node whose column the rows lack sends them left. */
void walk_run(const Walk *walk, float *out, const float *rows, const Trees *trees);

#endif
