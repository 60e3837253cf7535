/* A checked view of the tensors of boosted trees, which docs/formats.md lays out. `walk_trees`
 * never fails, so this is the only guard against a model that makes no sense. */
#ifndef HANSA_FORMATS_ENSEMBLE_H
#define HANSA_FORMATS_ENSEMBLE_H

#include "formats/safetensors.h"

/* One of the numbers of a row, as the trees see it. */
typedef struct {
  const char *name;          /* NULL for an array's */
  const char *const *levels; /* of a category, which is given as a place among them */
  size_t level_count;        /* 0 for a number */
  double origin;             /* has been taken off a number */
  bool is_date;
} EnsembleFeature;

/* It borrows everything. Tree i is of the round i / output_count, and adds to the remainder. */
typedef struct {
  const EnsembleFeature *features; /* NULL while they are not known */
  size_t feature_count;
  size_t tree_count, output_count, leaf_count, side_count;
  const int32_t *columns;
  const uint8_t *goes_right;
  const float *thresholds, *leaves;
  const float *base, *gains, *covers; /* NULL among the operands of `walk_trees` */
} Ensemble;

/* Whether it has a tensor of each name that trees have. */
bool ensemble_is_in(const Safetensors *tensors);
/* Checks such tensors and sets the rest of the ensemble, whose `feature_count` is set, and perhaps
 * its features. Reading a safetensors file has checked its bools. `source` is for messages. */
bool ensemble_read(const char *source, const Safetensors *tensors, Ensemble *ensemble,
                   Error *error);

/* A node of a tree that has only the splits which can part some rows. */
typedef struct {
  const EnsembleFeature *feature; /* NULL for a leaf */
  const uint8_t *sides;           /* its row of `goes_right` */
  uint32_t place;                 /* in the full tree */
  uint32_t parent, left;          /* the right child follows the left */
  float threshold, gain;
  bool missing_goes_right; /* never for a category, whose children are swapped to that end */
  double cover;
  double value; /* a leaf's own, or else the mean of those below it, weighted by cover */
} TreeNode;

/* Room for any one tree's nodes. */
TreeNode *ensemble_allocate_nodes(const Ensemble *ensemble, Arena *arena, Error *error);
/* Writes a tree's nodes, each after its parent, and gives their number. It needs the features. */
size_t ensemble_prune(const Ensemble *ensemble, size_t tree, TreeNode *nodes);

/* `cell` is as `walk_trees` takes it. */
bool tree_node_sends_right(const Ensemble *ensemble, const TreeNode *split, float cell);
/* Of a split's rows, by cover. With no cover, each side has half. */
double tree_node_right_share(const TreeNode *nodes, const TreeNode *split);

#endif
