#include "runs/trees/dependence.h"

#include <float.h>
#include <math.h>

#include "base/list.h"
#include "kernels/sort.h"

enum { MOST_THRESHOLDS = 256 };

bool ensemble_add_up(const Ensemble *ensemble, Arena *arena, EnsembleTotals *totals, Error *error) {
  size_t features = ensemble->feature_count, outputs = ensemble->output_count;
  TreeNode *nodes = ensemble_allocate_nodes(ensemble, arena, error);
  double *room = arena_allocate(arena, features + 2 * outputs, sizeof *room, error);
  size_t *counts = arena_allocate(arena, features, sizeof *counts, error);
  if (nodes == NULL || room == NULL || counts == NULL) return false;
  *totals = (EnsembleTotals){room, room + features, room + features + outputs, counts};
  for (size_t output = 0; output < outputs; output++) {
    totals->means[output] = ensemble->base[output];
    for (size_t tree = output; tree < ensemble->tree_count; tree += outputs) {
      size_t count = ensemble_prune(ensemble, tree, nodes);
      totals->means[output] += nodes->value;
      for (const TreeNode *node = nodes; node < nodes + count; node++) {
        if (node->feature == NULL) continue;
        totals->by_feature[node->feature - ensemble->features] += node->gain;
        totals->by_output[output] += node->gain;
        counts[node->feature - ensemble->features]++;
      }
    }
  }
  return true;
}

/* The least float32 is no threshold to show: it parts the missing cells from all the numbers. */
static bool list_thresholds(const Ensemble *ensemble, Dependence *dependence, Error *error) {
  LIST(float) all = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < ensemble->tree_count * (ensemble->leaf_count - 1); i++)
    if (ensemble->columns[i] == dependence->feature - ensemble->features &&
        ensemble->thresholds[i] > -FLT_MAX)
      ok = list_push(&all, ensemble->thresholds[i], error);
  sort_floats(all.items, all.count);
  size_t distinct = 0;
  for (size_t i = 0; i < all.count; i++)
    if (distinct == 0 || all.items[i] != all.items[distinct - 1])
      all.items[distinct++] = all.items[i];
  dependence->cells[dependence->cell_count++] = -FLT_MAX;
  for (size_t i = 0; i < distinct && i < MOST_THRESHOLDS; i++)
    dependence->cells[dependence->cell_count++] =
        all.items[distinct > MOST_THRESHOLDS ? i * (distinct - 1) / (MOST_THRESHOLDS - 1) : i];
  memory_free(all.items);
  return ok;
}

static bool list_cells(const Ensemble *ensemble, Dependence *dependence, size_t output_count,
                       Arena *arena, Error *error) {
  size_t levels = dependence->feature->level_count,
         most = levels > 0 ? levels + 1 : MOST_THRESHOLDS + 2;
  dependence->cells = arena_allocate(arena, most, sizeof(float), error);
  dependence->changes = arena_allocate(arena, most * output_count, sizeof(double), error);
  if (dependence->cells == NULL || dependence->changes == NULL ||
      (levels == 0 && !list_thresholds(ensemble, dependence, error)))
    return false;
  for (size_t i = 0; i < levels; i++) dependence->cells[dependence->cell_count++] = (float)i;
  dependence->cells[dependence->cell_count++] = NAN;
  return true;
}

typedef struct {
  const Ensemble *ensemble;
  const TreeNode *nodes;
  const Dependence *dependence;
  double *changes; /* of this tree's output */
} Traversal;

/* A node's value is its children's mean, so only a split of the feature moves a cell from the
 * tree's mean. `places` are those of the cells that reach the node, in any order. */
static void traverse(const Traversal *traversal, const TreeNode *node, double weight,
                     uint32_t *places, size_t count) {
  if (node->feature == NULL || count == 0) return;
  const TreeNode *left = &traversal->nodes[node->left], *right = left + 1;
  if (node->feature != traversal->dependence->feature) {
    double share = tree_node_right_share(traversal->nodes, node);
    traverse(traversal, left, weight * (1 - share), places, count);
    traverse(traversal, right, weight * share, places, count);
    return;
  }
  size_t left_count = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t place = places[i];
    bool goes_right =
        tree_node_sends_right(traversal->ensemble, node, traversal->dependence->cells[place]);
    traversal->changes[place] += weight * (left[goes_right].value - node->value);
    if (goes_right) continue;
    places[i] = places[left_count];
    places[left_count++] = place;
  }
  traverse(traversal, left, weight, places, left_count);
  traverse(traversal, right, weight, places + left_count, count - left_count);
}

bool dependences_find(const Ensemble *ensemble, const size_t *outputs, size_t output_count,
                      Dependence *all, size_t count, Arena *arena, Error *error) {
  TreeNode *nodes = ensemble_allocate_nodes(ensemble, arena, error);
  uint32_t *places =
      arena_allocate(arena, ensemble->side_count + MOST_THRESHOLDS + 2, sizeof *places, error);
  if (nodes == NULL || places == NULL) return false;
  for (size_t i = 0; i < count; i++)
    if (!list_cells(ensemble, &all[i], output_count, arena, error)) return false;
  for (size_t shown = 0; shown < output_count; shown++)
    for (size_t tree = outputs[shown]; tree < ensemble->tree_count;
         tree += ensemble->output_count) {
      ensemble_prune(ensemble, tree, nodes);
      for (const Dependence *at = all; at < all + count; at++) {
        for (uint32_t i = 0; i < at->cell_count; i++) places[i] = i;
        traverse(&(Traversal){ensemble, nodes, at, at->changes + shown * at->cell_count}, nodes, 1,
                 places, at->cell_count);
      }
    }
  return true;
}
