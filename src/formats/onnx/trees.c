/* `walk_trees` as the TreeEnsembleRegressor of ai.onnx.ml, which walks a row at a time.
 *
 * That operator only compares numbers. So a split of a category becomes a search among the runs of
 * levels that go the same way, whose nodes share the split's two children. ONNX Runtime lets nodes
 * share a child only on their true side, and it follows the false sides first. */
#include <math.h>
#include <string.h>

#include "formats/ensemble.h"
#include "formats/onnx/graph.h"
#include "ir/op.h"
#include "ops/tensor.h"

enum { ROWS, IS_CATEGORY, COLUMNS, THRESHOLDS, GOES_RIGHT, LEAVES, OPERAND_COUNT };
enum { LONGEST_CHAIN = 6 };

/* Its true side is for numbers below the threshold. A leaf has the `weight`. */
typedef struct {
  int64_t tree, id, column, if_true, if_false, missing_is_true;
  float threshold, weight;
  bool is_leaf;
} Branch;

typedef struct {
  Ensemble ensemble;
  LIST(Branch) branches;
  size_t root; /* where the present tree's branches start */
  int64_t tree;
  float *ends; /* of the runs of one split's levels. Those at even places go left */
  size_t run_count;
  Error *error;
} Writer;

/* Gives its id, or -1. */
static int64_t add_leaf(Writer *writer, float weight) {
  Branch leaf = {writer->tree, (int64_t)(writer->branches.count - writer->root), .weight = weight,
                 .is_leaf = true};
  return list_push(&writer->branches, leaf, writer->error) ? leaf.id : -1;
}

/* Turns a leaf into a split. */
static void set_split(Writer *writer, int64_t id, const TreeNode *node, float threshold,
                      int64_t if_true, int64_t if_false) {
  writer->branches.items[writer->root + (size_t)id] =
      (Branch){writer->tree, id,       node->feature - writer->ensemble.features,
               if_true,      if_false, !node->missing_goes_right,
               threshold,    0,        false};
}

/* The first run and the last hold what is no level, and so go left with the missing cells. */
static void find_runs(Writer *writer, const TreeNode *node) {
  size_t count = 0;
  for (size_t level = 0; level <= node->feature->level_count; level++)
    if (tree_node_sends_right(&writer->ensemble, node, (float)level) != (count % 2 == 1))
      writer->ends[count++] = (float)level;
  writer->run_count = count + 1;
}

/* Makes the branch `id` choose among the runs from `first` up to `end`. */
static bool add_search(Writer *writer, const TreeNode *node, int64_t id, size_t first, size_t end) {
  if (end - first > LONGEST_CHAIN) {
    size_t middle = (first + end) / 2;
    int64_t lower = add_leaf(writer, 0), upper = add_leaf(writer, 0);
    if (lower < 0 || upper < 0) return false;
    set_split(writer, id, node, writer->ends[middle - 1], lower, upper);
    return add_search(writer, node, lower, first, middle) &&
           add_search(writer, node, upper, middle, end);
  }
  /* Only the chain with the last run may end in a child. Others end in a leaf that none reach. */
  for (size_t run = first; run < end && run + 1 < writer->run_count; run++) {
    int64_t next = run + 2 == writer->run_count && run + 1 < end ? node->left : add_leaf(writer, 0);
    if (next < 0) return false;
    set_split(writer, id, node, writer->ends[run], (int64_t)(node->left + run % 2), next);
    id = next;
  }
  return true;
}

static bool add_tree(Writer *writer, const TreeNode *nodes, size_t count) {
  writer->root = writer->branches.count;
  for (size_t i = 0; i < count; i++)
    if (add_leaf(writer, (float)nodes[i].value) < 0) return false;
  for (const TreeNode *node = nodes; node < nodes + count; node++) {
    if (node->feature == NULL) continue;
    if (node->feature->level_count == 0) {
      set_split(writer, node - nodes, node, node->threshold, node->left, node->left + 1);
      continue;
    }
    find_runs(writer, node);
    if (!add_search(writer, node, node - nodes, 0, writer->run_count)) return false;
  }
  return true;
}

/* The operator needs a tree, so with no rounds it gets a leaf of 0. */
static bool add_trees(Writer *writer, Arena *arena) {
  const Ensemble *ensemble = &writer->ensemble;
  TreeNode *nodes = ensemble_allocate_nodes(ensemble, arena, writer->error);
  writer->ends = arena_allocate(arena, ensemble->side_count + 1, sizeof(float), writer->error);
  bool ok = nodes != NULL && writer->ends != NULL;
  for (size_t tree = 0; ok && tree < ensemble->tree_count; tree++) {
    writer->tree = (int64_t)tree;
    ok = add_tree(writer, nodes, ensemble_prune(ensemble, tree, nodes));
  }
  return ok && (ensemble->tree_count > 0 || add_leaf(writer, 0) >= 0);
}

/* The operands may be any that a model.pb holds, so a walk of no rows first checks their shapes. */
static bool view_operands(Value *const *constants, Arena *arena, Ensemble *ensemble, Error *error) {
  Value *operands[OPERAND_COUNT];
  memcpy((void *)operands, (const void *)constants, sizeof operands);
  size_t count = operands[IS_CATEGORY]->count;
  operands[ROWS] = value_tensor(&(Shape){DTYPE_FLOAT32, 2, {0, (int64_t)count}}, error);
  Value *sums = operands[ROWS] != NULL ? op_run_tensor(&op_walk_trees, operands, error) : NULL;
  EnsembleFeature *features =
      sums != NULL ? arena_allocate(arena, count, sizeof *features, error) : NULL;
  value_release(sums);
  value_release(operands[ROWS]);
  if (features == NULL) return false;
  int64_t rounds = INT64_MAX;
  for (size_t i = COLUMNS; i <= LEAVES; i++)
    if (operands[i]->dims[0] < rounds) rounds = operands[i]->dims[0];
  size_t sides = (size_t)operands[GOES_RIGHT]->dims[3], outputs = (size_t)operands[LEAVES]->dims[1];
  for (size_t i = 0; i < count; i++)
    if (value_integer(operands[IS_CATEGORY], i) != 0)
      features[i].level_count = sides > 1 ? sides - 1 : 1;
  *ensemble = (Ensemble){features,
                         count,
                         (size_t)rounds * outputs,
                         outputs,
                         (size_t)operands[LEAVES]->dims[2],
                         sides,
                         operands[COLUMNS]->data,
                         operands[GOES_RIGHT]->data,
                         operands[THRESHOLDS]->data,
                         .leaves = operands[LEAVES]->data};
  return true;
}

/* `offset` is that of a field of each branch. */
static void set_field(Graph *graph, const char *name, const Branch *branches, size_t count,
                      size_t offset, bool is_float) {
  size_t size = is_float ? sizeof(float) : sizeof(int64_t);
  Wire__OnnxAttribute *attribute =
      graph_add_attribute(graph, name, is_float ? ONNX_FLOATS : ONNX_INTS);
  void *items = packer_allocate(&graph->packer, count, size);
  if (attribute == NULL || items == NULL) return;
  for (size_t i = 0; i < count; i++)
    memcpy((char *)items + i * size, (const char *)&branches[i] + offset, size);
  *(is_float ? &attribute->n_floats : &attribute->n_ints) = count;
  if (is_float)
    attribute->floats = items;
  else
    attribute->ints = items;
}

static void set_modes(Graph *graph, const Branch *branches, size_t count) {
  Wire__OnnxAttribute *attribute = graph_add_attribute(graph, "nodes_modes", ONNX_STRINGS);
  ProtobufCBinaryData *modes = packer_allocate(&graph->packer, count, sizeof *modes);
  if (attribute == NULL || modes == NULL) return;
  for (size_t i = 0; i < count; i++) {
    const char *mode = branches[i].is_leaf ? "LEAF" : "BRANCH_LT";
    modes[i] = (ProtobufCBinaryData){strlen(mode), (uint8_t *)mode};
  }
  attribute->strings = modes;
  attribute->n_strings = count;
}

/* It leaves only the leaves among the branches, each with its output as its column. */
static void set_attributes(Graph *graph, Branch *all, size_t count, int64_t outputs) {
  graph_set_integer(graph, "n_targets", outputs);
  set_modes(graph, all, count);
  set_field(graph, "nodes_treeids", all, count, offsetof(Branch, tree), false);
  set_field(graph, "nodes_nodeids", all, count, offsetof(Branch, id), false);
  set_field(graph, "nodes_featureids", all, count, offsetof(Branch, column), false);
  set_field(graph, "nodes_values", all, count, offsetof(Branch, threshold), true);
  set_field(graph, "nodes_truenodeids", all, count, offsetof(Branch, if_true), false);
  set_field(graph, "nodes_falsenodeids", all, count, offsetof(Branch, if_false), false);
  set_field(graph, "nodes_missing_value_tracks_true", all, count, offsetof(Branch, missing_is_true),
            false);
  size_t leaf_count = 0;
  for (size_t i = 0; i < count; i++)
    if (all[i].is_leaf) {
      all[i].column = all[i].tree % outputs;
      all[leaf_count++] = all[i];
    }
  set_field(graph, "target_treeids", all, leaf_count, offsetof(Branch, tree), false);
  set_field(graph, "target_nodeids", all, leaf_count, offsetof(Branch, id), false);
  set_field(graph, "target_ids", all, leaf_count, offsetof(Branch, column), false);
  set_field(graph, "target_weights", all, leaf_count, offsetof(Branch, weight), true);
}

const char *graph_walk_trees(Graph *graph, const char *rows, Value *const *constants) {
  for (size_t i = IS_CATEGORY; i < OPERAND_COUNT; i++)
    if (constants[i] == NULL) return NULL;
  Writer writer = {.error = graph->packer.error};
  Arena *arena = &graph->packer.arena;
  const char *name = NULL;
  if (!packer_failed(&graph->packer) &&
      view_operands(constants, arena, &writer.ensemble, writer.error) &&
      writer.ensemble.output_count > 0 && add_trees(&writer, arena) &&
      (name = graph_call(graph, "TreeEnsembleRegressor", rows)) != NULL) {
    graph->nodes.items[graph->nodes.count - 1]->domain = ONNX_ML_DOMAIN;
    graph->uses_ml_domain = true;
    set_attributes(graph, writer.branches.items, writer.branches.count,
                   (int64_t)writer.ensemble.output_count);
  }
  memory_free(writer.branches.items);
  return name;
}
