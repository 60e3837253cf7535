#include "formats/ensemble.h"

#include <math.h>

#include "ops/tensor.h"

enum { LEAVES, COVERS, COLUMNS, THRESHOLDS, GAINS, GOES_RIGHT, BASE, PART_COUNT };

static const struct {
  const char *name;
  DType dtype;
  int rank;
} parts[PART_COUNT] = {
    [LEAVES] = {"leaves", DTYPE_FLOAT32, 3}, [COVERS] = {"covers", DTYPE_FLOAT32, 3},
    [COLUMNS] = {"columns", DTYPE_INT32, 3}, [THRESHOLDS] = {"thresholds", DTYPE_FLOAT32, 3},
    [GAINS] = {"gains", DTYPE_FLOAT32, 3},   [GOES_RIGHT] = {"goes_right", DTYPE_BOOL, 4},
    [BASE] = {"base", DTYPE_FLOAT32, 1}};

bool ensemble_is_in(const Safetensors *tensors) {
  for (size_t i = 0; i < PART_COUNT; i++)
    if (safetensors_find(tensors, parts[i].name) == NULL) return false;
  return true;
}

/* ---- Checks ---- */

#define refuse(error, source, format, ...)                                                         \
  (error_set(error, HANSA_DATA_ERROR, "the trees in '%s' are damaged: " format, source,            \
             __VA_ARGS__),                                                                         \
   fail_hint(error, "restore the file, or write it again with `hansa train --resume`"))

static bool check_depth(const char *source, int64_t leaf_count, Error *error) {
  if (leaf_count < 1 || (leaf_count & (leaf_count - 1)) != 0)
    return refuse(error, source, "each has %lld leaves, which is not a power of 2",
                  (long long)leaf_count);
  if (leaf_count <= 1 << MAX_TREE_DEPTH) return true;
  error_set(error, HANSA_LIMIT_ERROR, "the trees in '%s' have a depth of %d, and the limit is %d",
            source, __builtin_ctzll((uint64_t)leaf_count), MAX_TREE_DEPTH);
  return fail_hint(error, "train them again with a lower `depth`");
}

/* The leaves say how large the others are. */
static bool check_shapes(const char *source, const NamedTensor *const *found, Error *error) {
  for (size_t i = 0; i < PART_COUNT; i++)
    if (found[i]->shape.dtype != parts[i].dtype || found[i]->shape.rank != parts[i].rank)
      return refuse(error, source, "'%s' is %s, and must be %s of rank %d", parts[i].name,
                    shape_label(&found[i]->shape).text, dtype_name(parts[i].dtype), parts[i].rank);
  const int64_t *sizes = found[LEAVES]->shape.dims, sides = found[GOES_RIGHT]->shape.dims[3];
  if (!check_depth(source, sizes[2], error)) return false;
  if (sizes[1] == 0) return refuse(error, source, "'%s' has no outputs", parts[LEAVES].name);
  for (size_t i = 0; i < PART_COUNT; i++) {
    Shape wanted = {parts[i].dtype,
                    parts[i].rank,
                    {sizes[i == BASE], sizes[1], sizes[2] - (i > COVERS), sides > 0 ? sides : 1}};
    if (!shape_equal(&found[i]->shape, &wanted))
      return refuse(error, source, "'%s' is %s, but 'leaves' is %s, so it must be %s",
                    parts[i].name, shape_label(&found[i]->shape).text,
                    shape_label(&found[LEAVES]->shape).text, shape_label(&wanted).text);
  }
  return true;
}

static bool check_numbers(const char *source, const NamedTensor *tensor, bool may_be_negative,
                          Error *error) {
  const float *numbers = tensor->bytes;
  for (size_t i = 0, count = shape_elements(&tensor->shape); i < count; i++)
    if (!isfinite(numbers[i]) || (numbers[i] < 0 && !may_be_negative))
      return refuse(error, source, "element %zu of '%s' is %s", i, tensor->name,
                    isfinite(numbers[i]) ? "negative" : "NaN, infinite or too large for float32");
  return true;
}

static bool check_splits(const char *source, const Ensemble *ensemble, Error *error) {
  size_t node_count = ensemble->tree_count * (ensemble->leaf_count - 1);
  for (size_t i = 0; i < node_count; i++) {
    int32_t column = ensemble->columns[i];
    if (column < -1)
      return refuse(error, source, "element %zu of 'columns' is %d, and the least is -1", i,
                    column);
    if (column >= 0 && (size_t)column >= ensemble->feature_count) {
      error_set(error, HANSA_DATA_ERROR,
                "the trees in '%s' test column %d, counting from 0, but the data has only %zu",
                source, column, ensemble->feature_count);
      return fail_hint(error, "restore the file, or use the features that it was trained with");
    }
  }
  return true;
}

static bool check_levels(const char *source, const Ensemble *ensemble, Error *error) {
  size_t most = 0;
  for (size_t i = 0; i < ensemble->feature_count; i++)
    if (ensemble->features[i].level_count > most) most = ensemble->features[i].level_count;
  if (most + 1 == ensemble->side_count) return true;
  error_set(error, HANSA_DATA_ERROR,
            "the trees in '%s' are for categories of up to %zu levels, but the data's have up to "
            "%zu",
            source, ensemble->side_count - 1, most);
  return fail_hint(error, "restore the file, or use the features that it was trained with");
}

bool ensemble_read(const char *source, const Safetensors *tensors, Ensemble *ensemble,
                   Error *error) {
  const NamedTensor *found[PART_COUNT];
  for (size_t i = 0; i < PART_COUNT; i++)
    if ((found[i] = safetensors_find(tensors, parts[i].name)) == NULL)
      return refuse(error, source, "'%s' is missing", parts[i].name);
  if (!check_shapes(source, found, error)) return false;
  for (size_t i = 0; i < PART_COUNT; i++)
    if (parts[i].dtype == DTYPE_FLOAT32 &&
        !check_numbers(source, found[i], i != COVERS && i != GAINS, error))
      return false;
  const int64_t *sizes = found[LEAVES]->shape.dims;
  *ensemble = (Ensemble){ensemble->features,
                         ensemble->feature_count,
                         .tree_count = (size_t)(sizes[0] * sizes[1]),
                         .output_count = (size_t)sizes[1],
                         .leaf_count = (size_t)sizes[2],
                         .side_count = (size_t)found[GOES_RIGHT]->shape.dims[3],
                         .columns = found[COLUMNS]->bytes,
                         .goes_right = found[GOES_RIGHT]->bytes,
                         .thresholds = found[THRESHOLDS]->bytes,
                         .leaves = found[LEAVES]->bytes,
                         .base = found[BASE]->bytes,
                         .gains = found[GAINS]->bytes,
                         .covers = found[COVERS]->bytes};
  return check_splits(source, ensemble, error) &&
         (ensemble->features == NULL || check_levels(source, ensemble, error));
}

/* ---- One tree ---- */

TreeNode *ensemble_allocate_nodes(const Ensemble *ensemble, Arena *arena, Error *error) {
  return arena_allocate(arena, 2 * ensemble->leaf_count, sizeof(TreeNode), error);
}

bool tree_node_sends_right(const Ensemble *ensemble, const TreeNode *split, float cell) {
  if (isnan(cell)) return split->missing_goes_right;
  if (split->feature->level_count == 0) return cell >= split->threshold;
  return cell >= 0 && cell < (float)(ensemble->side_count - 1) &&
         !split->sides[1 + (size_t)cell] != !split->sides[0];
}

double tree_node_right_share(const TreeNode *nodes, const TreeNode *split) {
  return split->cover > 0 ? nodes[split->left + 1].cover / split->cover : 0.5;
}

static bool parts_rows(const Ensemble *ensemble, const TreeNode *split) {
  for (size_t level = 0; level < split->feature->level_count; level++)
    if (tree_node_sends_right(ensemble, split, (float)level)) return true;
  return split->feature->level_count == 0;
}

/* Moves the node down from its place to the first split that parts rows, or to a leaf. */
static void settle(const Ensemble *ensemble, size_t tree, TreeNode *node) {
  size_t split_count = ensemble->leaf_count - 1;
  while (node->place < split_count) {
    size_t at = tree * split_count + node->place, column = (size_t)ensemble->columns[at];
    bool is_split = column < ensemble->feature_count;
    node->sides = ensemble->goes_right + at * ensemble->side_count;
    node->feature = is_split ? &ensemble->features[column] : NULL;
    if (is_split && parts_rows(ensemble, node)) {
      node->threshold = ensemble->thresholds[at];
      node->gain = ensemble->gains != NULL ? ensemble->gains[at] : 0;
      node->missing_goes_right = node->sides[0] && node->feature->level_count == 0;
      return;
    }
    node->place = 2 * node->place + 1 + (is_split && node->sides[0]);
  }
  size_t at = tree * ensemble->leaf_count + node->place - split_count;
  node->feature = NULL;
  node->value = ensemble->leaves[at];
  node->cover = ensemble->covers != NULL ? ensemble->covers[at] : 0;
}

size_t ensemble_prune(const Ensemble *ensemble, size_t tree, TreeNode *nodes) {
  uint32_t count = 1;
  nodes[0] = (TreeNode){0};
  for (uint32_t i = 0; i < count; i++) {
    TreeNode *node = &nodes[i];
    settle(ensemble, tree, node);
    if (node->feature == NULL) continue;
    bool is_swapped = node->sides[0] && !node->missing_goes_right;
    node->left = count;
    nodes[count++] = (TreeNode){.place = 2 * node->place + 1 + is_swapped, .parent = i};
    nodes[count++] = (TreeNode){.place = 2 * node->place + 2 - is_swapped, .parent = i};
  }
  for (size_t i = count; i-- > 0;) {
    TreeNode *node = &nodes[i];
    if (node->feature == NULL) continue;
    const TreeNode *left = &nodes[node->left], *right = left + 1;
    node->cover = left->cover + right->cover;
    node->value = left->value + tree_node_right_share(nodes, node) * (right->value - left->value);
  }
  return count;
}
