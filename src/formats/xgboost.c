/* The text is written directly. A model may have millions of numbers, and XGBoost's parser is
 * narrower than JSON: it lacks most escapes, and tells 1 from 1.0. */
#include "formats/xgboost.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum { INT64_ARRAY = 15 }; /* XGBoost's number for that kind of value */

/* ---- Names ---- */

static char *acceptable_name(const EnsembleFeature *feature, size_t copy, Arena *arena,
                             Error *error) {
  Text text = {0};
  for (const char *at = feature->name; *at != '\0'; at++)
    text_add_bytes(&text, strchr("[]<", *at) != NULL || (uint8_t)*at < ' ' ? "_" : at, 1);
  if (feature->origin != 0) {
    text_add(&text, feature->origin > 0 ? " - " : " + ");
    if (feature->origin == rint(feature->origin))
      text_add(&text, "%.0f", fabs(feature->origin));
    else
      text_add_real(&text, fabs(feature->origin), false);
  }
  if (copy > 1) text_add(&text, "_%zu", copy);
  return arena_take(arena, text_finish(&text, error), error);
}

const char **xgboost_name_features(const Ensemble *ensemble, Arena *arena, Error *error) {
  const char **names = arena_allocate(arena, ensemble->feature_count, sizeof *names, error);
  Map taken = {0};
  bool ok = names != NULL;
  /* Names that need no change come first, so that they keep themselves. */
  for (int may_change = 0; may_change < 2; may_change++)
    for (size_t i = 0; ok && i < ensemble->feature_count; i++)
      for (size_t copy = 1; ok && names[i] == NULL; copy++) {
        char *name = acceptable_name(&ensemble->features[i], copy, arena, error);
        if (!(ok = name != NULL) || (!may_change && strcmp(name, ensemble->features[i].name) != 0))
          break;
        if (map_get_bytes(&taken, name, strlen(name)) != NULL) continue;
        names[i] = name;
        ok = map_put_bytes(&taken, name, strlen(name), name, error);
      }
  map_destroy(&taken);
  return ok ? names : NULL;
}

/* ---- Values ---- */

static void add_string(Text *text, const char *string) {
  text_add(text, "\"");
  for (const char *at = string; *at != '\0'; at++) {
    if (*at == '"' || *at == '\\') text_add(text, "\\");
    text_add_bytes(text, at, 1);
  }
  text_add(text, "\"");
}

/* XGBoost reads a float exactly only from nine digits or fewer. The locale's point is replaced. */
static void add_float(Text *text, double number) {
  char digits[40];
  snprintf(digits, sizeof digits, "%.8e", (double)(float)fmin(fabs(number), FLT_MAX));
  if (number == 0)
    text_add(text, "0.0");
  else
    text_add(text, "%s%c.%s", number < 0 ? "-" : "", digits[0], strchr(digits, 'e') - 8);
}

/* Comes before each item of an array. */
static void separate(Text *text) {
  if (!text->failed && text->items[text->count - 1] != '[') text_add_bytes(text, ",", 1);
}

static void add_item(Text *text, int64_t integer) {
  separate(text);
  text_add(text, "%lld", (long long)integer);
}

/* ---- Levels, by which XGBoost recodes a data frame's categories ---- */

typedef struct {
  const char *name;
  int64_t number; /* if all the feature's levels are whole numbers, and otherwise 0 */
  size_t place;
} Level;

static int compare_levels(const void *first, const void *second) {
  const Level *a = first, *b = second;
  return a->number != b->number ? (a->number > b->number ? 1 : -1) : strcmp(a->name, b->name);
}

/* A data frame would hold such a column as integers, which XGBoost does not match with text. */
static bool has_whole_levels(const EnsembleFeature *feature) {
  for (size_t i = 0; i < feature->level_count; i++) {
    char spelt[24];
    snprintf(spelt, sizeof spelt, "%lld", strtoll(feature->levels[i], NULL, 10));
    if (strcmp(spelt, feature->levels[i]) != 0) return false;
  }
  return feature->level_count > 0;
}

static void add_level_names(Text *text, const EnsembleFeature *feature) {
  const char *const *levels = feature->levels, *const *end = levels + feature->level_count;
  separate(text);
  if (has_whole_levels(feature)) {
    text_add(text, "{\"type\":%d,\"values\":[", INT64_ARRAY);
    for (const char *const *level = levels; level < end; level++)
      add_item(text, strtoll(*level, NULL, 10));
  } else {
    text_add(text, "{\"offsets\":[%s", levels < end ? "0" : "");
    int64_t offset = 0;
    for (const char *const *level = levels; level < end; level++)
      add_item(text, offset += (int64_t)strlen(*level));
    text_add(text, "],\"values\":[");
    for (const char *const *level = levels; level < end; level++)
      for (const char *at = *level; *at != '\0'; at++) add_item(text, (int8_t)*at);
  }
  text_add(text, "]}");
}

static void add_level_order(Text *text, const EnsembleFeature *feature, Level *room) {
  bool are_whole = has_whole_levels(feature);
  for (size_t i = 0; i < feature->level_count; i++)
    room[i] = (Level){feature->levels[i], are_whole ? strtoll(feature->levels[i], NULL, 10) : 0, i};
  qsort(room, feature->level_count, sizeof *room, compare_levels);
  for (size_t i = 0; i < feature->level_count; i++) add_item(text, (int64_t)room[i].place);
}

static void add_levels(Text *text, const Ensemble *ensemble, Level *room) {
  size_t count = ensemble->side_count > 1 ? ensemble->feature_count : 0, total = 0;
  text_add(text, "\"cats\":{\"enc\":[");
  for (size_t i = 0; i < count; i++)
    if (ensemble->features[i].level_count > 0) {
      add_level_names(text, &ensemble->features[i]);
    } else {
      separate(text);
      text_add(text, "{\"offsets\":[],\"values\":[]}");
    }
  text_add(text, "],\"feature_segments\":[%s", count > 0 ? "0" : "");
  for (size_t i = 0; i < count; i++)
    add_item(text, (int64_t)(total += ensemble->features[i].level_count));
  text_add(text, "],\"sorted_idx\":[");
  for (size_t i = 0; i < count; i++) add_level_order(text, &ensemble->features[i], room);
  text_add(text, "]}");
}

/* ---- Trees ---- */

typedef struct {
  const Ensemble *ensemble;
  const TreeNode *nodes;
  size_t count;
} Tree;

typedef enum {
  WEIGHTS,
  CONDITIONS,
  GAINS,
  COVERS,
  LEFTS, /* this and the rest are integers */
  RIGHTS,
  PARENTS,
  INDICES,
  TYPES,
  DEFAULTS,
  MEMBER_COUNT
} Member;

static const char *const member_names[MEMBER_COUNT] = {
    "base_weights",   "split_conditions", "loss_changes",  "sum_hessian", "left_children",
    "right_children", "parents",          "split_indices", "split_type",  "default_left"};

static bool splits_levels(const TreeNode *node) {
  return node->feature != NULL && node->feature->level_count > 0;
}

static double member_of(const Tree *tree, const TreeNode *node, Member member) {
  bool is_leaf = node->feature == NULL;
  switch (member) {
  case WEIGHTS: return node->value;
  case CONDITIONS: return is_leaf ? node->value : node->threshold;
  case GAINS: return node->gain;
  case COVERS: return node->cover;
  case LEFTS: return is_leaf ? -1.0 : node->left;
  case RIGHTS: return is_leaf ? -1.0 : node->left + 1;
  case PARENTS: return node == tree->nodes ? INT32_MAX : node->parent;
  case INDICES: return is_leaf ? 0 : (double)(node->feature - tree->ensemble->features);
  case TYPES: return splits_levels(node);
  case DEFAULTS: return !is_leaf && !node->missing_goes_right;
  case MEMBER_COUNT: break;
  }
  return 0;
}

/* Counts the levels that go right, and lists them if there is a text. */
static int64_t list_levels(const Tree *tree, const TreeNode *node, Text *text) {
  int64_t count = 0;
  for (size_t level = 0; level < node->feature->level_count; level++) {
    if (!tree_node_sends_right(tree->ensemble, node, (float)level)) continue;
    if (text != NULL) add_item(text, (int64_t)level);
    count++;
  }
  return count;
}

static void add_category_splits(Text *text, const Tree *tree) {
  const TreeNode *nodes = tree->nodes, *end = nodes + tree->count;
  int64_t start = 0;
  text_add(text, "\"categories\":[");
  for (const TreeNode *node = nodes; node < end; node++)
    if (splits_levels(node)) list_levels(tree, node, text);
  text_add(text, "],\"categories_nodes\":[");
  for (const TreeNode *node = nodes; node < end; node++)
    if (splits_levels(node)) add_item(text, node - nodes);
  text_add(text, "],\"categories_sizes\":[");
  for (const TreeNode *node = nodes; node < end; node++)
    if (splits_levels(node)) add_item(text, list_levels(tree, node, NULL));
  text_add(text, "],\"categories_segments\":[");
  for (const TreeNode *node = nodes; node < end; node++)
    if (splits_levels(node)) {
      add_item(text, start);
      start += list_levels(tree, node, NULL);
    }
  text_add(text, "]");
}

static void add_tree(Text *text, const Tree *tree, size_t id) {
  separate(text);
  text_add(text,
           "\n{\"id\":%zu,\"tree_param\":{\"num_deleted\":\"0\",\"num_feature\":\"%zu\","
           "\"num_nodes\":\"%zu\",\"size_leaf_vector\":\"1\"},",
           id, tree->ensemble->feature_count, tree->count);
  for (Member member = 0; member < MEMBER_COUNT; member++) {
    text_add(text, "\"%s\":[", member_names[member]);
    for (const TreeNode *node = tree->nodes; node < tree->nodes + tree->count; node++)
      if (member >= LEFTS) {
        add_item(text, (int64_t)member_of(tree, node, member));
      } else {
        separate(text);
        add_float(text, member_of(tree, node, member));
      }
    text_add(text, "],");
  }
  add_category_splits(text, tree);
  text_add(text, "}");
}

/* The first round's leaves take the base. XGBoost would hold it as a prediction, in which a
 * probability near 1 has too few digits. */
static bool rescale(const XgboostExport *model, size_t id, TreeNode *nodes, size_t count,
                    Error *error) {
  size_t output = id % model->ensemble->output_count;
  double slope = model->link->slopes[output],
         shift = id == output ? slope * model->ensemble->base[id] + model->link->shifts[id] : 0;
  for (TreeNode *node = nodes; node < nodes + count; node++)
    if (!(fabs(node->value = slope * node->value + shift) <= FLT_MAX)) {
      error_set(
          error, HANSA_LIMIT_ERROR,
          "in the label's own units, these trees' leaves are too large for XGBoost's float32");
      return fail_hint(error, "train on the label in larger units");
    }
  return true;
}

static bool add_trees(Text *text, const XgboostExport *model, TreeNode *nodes, Error *error) {
  const Ensemble *ensemble = model->ensemble;
  size_t outputs = ensemble->output_count,
         count = ensemble->tree_count > 0 ? ensemble->tree_count : outputs;
  text_add(text, "\"gbtree_model_param\":{\"num_parallel_tree\":\"1\",\"num_trees\":\"%zu\"},",
           count);
  text_add(text, "\"iteration_indptr\":[");
  for (size_t id = 0; id <= count; id += outputs) add_item(text, (int64_t)id);
  text_add(text, "],\"tree_info\":[");
  for (size_t id = 0; id < count; id++) add_item(text, (int64_t)(id % outputs));
  text_add(text, "],\"trees\":[");
  for (size_t id = 0; id < count; id++) {
    nodes[0] = (TreeNode){0}; /* with no rounds, a leaf to hold the base */
    Tree tree = {ensemble, nodes,
                 id < ensemble->tree_count ? ensemble_prune(ensemble, id, nodes) : 1};
    if (!rescale(model, id, nodes, tree.count, error)) return false;
    add_tree(text, &tree, id);
  }
  text_add(text, "]");
  return true;
}

/* ---- The whole ---- */

static void add_features(Text *text, const XgboostExport *model) {
  size_t count = model->names != NULL ? model->ensemble->feature_count : 0;
  text_add(text, "\"feature_names\":[");
  for (size_t i = 0; i < count; i++) {
    separate(text);
    add_string(text, model->names[i]);
  }
  text_add(text, "],\"feature_types\":[");
  for (size_t i = 0; i < count; i++) {
    separate(text);
    add_string(text, model->ensemble->features[i].level_count > 0 ? "c" : "float");
  }
  text_add(text, "]");
}

static void add_objective(Text *text, const XgboostExport *model) {
  /* `neutral` is the base score that adds nothing. */
  static const struct {
    const char *name, *neutral, *group, *parameter;
  } objectives[LINK_COUNT] = {
      [LINK_IDENTITY] = {"reg:squarederror", "0", "reg_loss_param", "scale_pos_weight"},
      [LINK_LOG] = {"count:poisson", "1", "poisson_regression_param", "max_delta_step"},
      [LINK_LOGIT] = {"binary:logistic", "0.5", "reg_loss_param", "scale_pos_weight"},
      [LINK_SOFTMAX] = {"multi:softprob", "0", "softmax_multiclass_param", "num_class"}};
  LinkKind kind = model->link->kind;
  size_t outputs = model->ensemble->output_count, classes = kind == LINK_SOFTMAX ? outputs : 0;
  text_add(text,
           "\"learner_model_param\":{\"base_score\":\"%s\",\"boost_from_average\":\"0\","
           "\"num_class\":\"%zu\",\"num_feature\":\"%zu\",\"num_target\":\"%zu\"},",
           objectives[kind].neutral, classes, model->ensemble->feature_count,
           classes > 0 ? 1 : outputs);
  text_add(text, "\"objective\":{\"name\":\"%s\",\"%s\":{\"%s\":\"", objectives[kind].name,
           objectives[kind].group, objectives[kind].parameter);
  if (classes > 0)
    text_add(text, "%zu\"}}", classes);
  else
    text_add(text, "%s\"}}", kind == LINK_LOG ? "0.7" : "1");
}

bool xgboost_export(const XgboostExport *model, Text *text, Error *error) {
  Arena arena = {0};
  TreeNode *nodes = ensemble_allocate_nodes(model->ensemble, &arena, error);
  Level *levels = arena_allocate(&arena, model->ensemble->side_count, sizeof *levels, error);
  bool ok = nodes != NULL && levels != NULL;
  if (ok) {
    text_add(text, "{\"version\":[3,1,0],\"learner\":{\"attributes\":{\"hansa_data\":");
    add_string(text, model->description);
    text_add(text, "},\n");
    add_features(text, model);
    text_add(text, ",\n");
    add_objective(text, model);
    text_add(text, ",\n\"gradient_booster\":{\"name\":\"gbtree\",\"model\":{");
    add_levels(text, model->ensemble, levels);
    text_add(text, ",\n");
    ok = add_trees(text, model, nodes, error);
    text_add(text, "}}}}\n");
  }
  arena_destroy(&arena);
  return ok;
}
