#include "kernels/trees.h"

#include <math.h>
#include <string.h>

#include "kernels/variant.h"

INLINE bool descend(Descent descent, DType dtype, int32_t *out, const int32_t *nodes,
                    const void *bins, const int32_t *columns, const int32_t *children) {
  for (size_t row = 0; row < descent.table.row_count; row++) {
    size_t node = (size_t)nodes[row];
    if (node >= descent.node_count) return false;
    size_t bin = bin_at(dtype, bins, row * descent.table.column_count + (size_t)columns[node]);
    if (bin >= descent.bin_count) return false;
    out[row] = children[node * descent.bin_count + bin];
  }
  return true;
}

bool descent_run(const Descent *descent, int32_t *out, const int32_t *nodes, const void *bins,
                 const int32_t *columns, const int32_t *children) {
  for (size_t i = 0; i < descent->tree_count * descent->node_count; i++)
    if ((size_t)columns[i] >= descent->table.column_count) return false;
  for (size_t tree = 0; tree < descent->tree_count; tree++) {
    size_t row = tree * descent->table.row_count, node = tree * descent->node_count;
    const int32_t *own = children + node * descent->bin_count;
    if (!(descent->table.dtype == DTYPE_UINT8
              ? descend(*descent, DTYPE_UINT8, out + row, nodes + row, bins, columns + node, own)
              : descend(*descent, DTYPE_UINT16, out + row, nodes + row, bins, columns + node, own)))
      return false;
  }
  return true;
}

/* Rows take each step together, so that their reads overlap, and a tree is read once for all. */
enum { TOGETHER = 64 };

INLINE size_t goes_right(const Walk *walk, const Trees *trees, size_t node, const float *row) {
  size_t column = (size_t)trees->columns[node];
  bool is_split = column < walk->column_count;
  column = is_split ? column : 0;
  float number = row[column];
  if (!trees->is_category[column] && !isnan(number))
    return is_split & (number >= trees->thresholds[node]);
  bool is_known = number >= 0 && number < (float)(walk->side_count - 1);
  return is_split &
         (trees->sides[node * walk->side_count + (is_known ? 1 + (size_t)number : 0)] != 0);
}

static void walk_tree(Walk walk, Trees trees, size_t tree, float *out, const float *rows,
                      size_t count) {
  size_t node_count = ((size_t)1 << walk.depth) - 1, first = tree * node_count;
  uint32_t nodes[TOGETHER];
  for (size_t i = 0; i < count; i++) nodes[i] = 0;
  for (size_t level = 0; level < walk.depth; level++)
    for (size_t i = 0; i < count; i++)
      nodes[i] +=
          nodes[i] + 1 +
          (uint32_t)goes_right(&walk, &trees, first + nodes[i], rows + i * walk.column_count);
  for (size_t i = 0; i < count; i++)
    out[i * walk.output_count] += trees.leaves[first + tree + nodes[i] - node_count];
}

void walk_run(const Walk *walk, float *out, const float *rows, const Trees *trees) {
  size_t outputs = walk->output_count;
  if (walk->row_count * outputs == 0) return;
  memset(out, 0, walk->row_count * outputs * sizeof *out);
  for (size_t first = 0; first < walk->row_count; first += TOGETHER)
    for (size_t round = 0; round < walk->round_count; round++)
      for (size_t output = 0; output < outputs; output++)
        walk_tree(*walk, *trees, round * outputs + output, out + first * outputs + output,
                  rows + first * walk->column_count, smaller(TOGETHER, walk->row_count - first));
}
