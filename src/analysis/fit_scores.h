/* Scores a fit's coefficients on the rows of one client or of all, here or at sites. */
#ifndef HANSA_ANALYSIS_FIT_SCORES_H
#define HANSA_ANALYSIS_FIT_SCORES_H

#include "clients/fit_program.h"
#include "clients/query.h"
#include "coordinator/remarks.h"
#include "data/formula/design_rows.h"

/* Set the first three members, and end with fit_scorer_destroy. */
typedef struct {
  Query *query; /* at sites, its request has the design */
  const Design *design;
  const DesignRows *rows; /* unless they are at sites */
  Value *function;
  Remarks remarks; /* of the sites that have been asked */
} FitScorer;

bool fit_scorer_start(FitScorer *scorer, const FitOptions *options);
void fit_scorer_destroy(FitScorer *scorer);

/* Adds the scores of that client, or with NULL of all. `fitted` has the `coefficients` as a fit's
 * result does, and any `theta`. */
bool fit_scorer_score(FitScorer *scorer, const json_object *fitted, const uint32_t *client,
                      json_object *scores, Error *error);

#endif
