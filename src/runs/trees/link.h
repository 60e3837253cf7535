/* Finds how a run turns its trees' sums into predictions. No task is known by name: its compiled
 * `predict` is tried on made-up sums, and a link counts only if it gives the same for all of them.
 */
#ifndef HANSA_RUNS_TREES_LINK_H
#define HANSA_RUNS_TREES_LINK_H

#include "formats/xgboost.h"
#include "learning/predictor.h"

/* Its slopes and shifts live in the arena. If no link fits, it is the identity, which leaves the
 * sums as they are, and `fits` is false. */
bool link_find(const Predictor *predictor, const Ensemble *ensemble, Arena *arena, TreeLink *link,
               bool *fits, Error *error);

/* Whether the model's own function gives the sums of these trees, as far as made-up rows can show.
 * An edited copy of the model need not. */
bool link_check_sums(const Predictor *predictor, const Ensemble *ensemble, Arena *arena,
                     bool *are_sums, Error *error);

#endif
