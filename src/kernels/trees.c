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

/* Rows take each step together, so that their reads overlap, and a tree is read once for all. If
 * the rows are few, several trees take it together. */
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

/* Takes `count` rows down `width` trees, from the first. */
INLINE void walk_some(Walk walk, Trees trees, size_t first, size_t width, float *out,
                      const float *rows, size_t count) {
  size_t node_count = ((size_t)1 << walk.depth) - 1;
  uint32_t nodes[TOGETHER] = {0}, *node;
  for (size_t level = 0; level < walk.depth; level++) {
    node = nodes;
    for (size_t tree = first; tree < first + width; tree++)
      for (size_t i = 0; i < count; i++, node++)
        *node += *node + 1 +
                 (uint32_t)goes_right(&walk, &trees, tree * node_count + *node,
                                      rows + i * walk.column_count);
  }
  node = nodes;
  for (size_t tree = first, output = first % walk.output_count; tree < first + width; tree++) {
    for (size_t i = 0; i < count; i++)
      out[i * walk.output_count + output] +=
          trees.leaves[tree * (node_count + 1) + *node++ - node_count];
    output = output + 1 < walk.output_count ? output + 1 : 0;
  }
}

void walk_run(const Walk *walk, float *out, const float *rows, const Trees *trees) {
  size_t outputs = walk->output_count, tree_count = walk->round_count * outputs;
  if (walk->row_count * outputs == 0) return;
  memset(out, 0, walk->row_count * outputs * sizeof *out);
  for (size_t row = 0; row < walk->row_count; row += TOGETHER) {
    size_t count = smaller(TOGETHER, walk->row_count - row), width = TOGETHER / count;
    const float *own = rows + row * walk->column_count;
    for (size_t tree = 0; tree < tree_count; tree += width)
      if (count == 1) /* as a constant, which removes the inner loops */
        walk_some(*walk, *trees, tree, smaller(width, tree_count - tree), out + row * outputs, own,
                  1);
      else
        walk_some(*walk, *trees, tree, smaller(width, tree_count - tree), out + row * outputs, own,
                  count);
  }
}
