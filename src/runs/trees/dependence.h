/* Works out, from trees and their covers alone, how much each feature matters and how the sums
 * depend on it. */
#ifndef HANSA_RUNS_TREES_DEPENDENCE_H
#define HANSA_RUNS_TREES_DEPENDENCE_H

#include "formats/ensemble.h"

typedef struct {
  double *by_feature, *by_output; /* the gains of the splits */
  double *means;                  /* of each output's sum over the covers, with its base */
  size_t *split_counts;           /* by feature */
} EnsembleTotals;

/* The results of both live in the arena. */
bool ensemble_add_up(const Ensemble *ensemble, Arena *arena, EnsembleTotals *totals, Error *error);

/* Friedman's partial dependence (2001): a split of this feature sends a cell one way, and any other
 * sends it both ways, in proportion to their covers. */
typedef struct {
  const EnsembleFeature *feature;
  /* A category's levels or, for a number, the least float32 and then the thresholds above it. The
   * last is NaN, for a missing cell. */
  float *cells;
  size_t cell_count;
  double *changes; /* [outputs, cells]: how far each sum is from its mean */
} Dependence;

/* Fills in those whose features are set, for the outputs that are listed. A number that has very
 * many thresholds gets an even sample of them. */
bool dependences_find(const Ensemble *ensemble, const size_t *outputs, size_t output_count,
                      Dependence *all, size_t count, Arena *arena, Error *error);

#endif
