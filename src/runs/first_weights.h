/* Reads what the run that --init names means for a new one: its data, its settings, and the privacy
 * that its weights have already spent. */
#ifndef HANSA_RUNS_FIRST_WEIGHTS_H
#define HANSA_RUNS_FIRST_WEIGHTS_H

#include "formats/json.h"
#include "jobs/train_request.h"
#include "privacy/spending.h"

/* Refuses weights that a run with no privacy learned from the same data, since no noise could cover
 * them. */
bool first_weights_find_spending(const TrainRequest *request, Spending *spending, Error *error);

/* If the weights are a run's model, gives its description of the data, in the arena. They may be
 * NULL. */
bool first_weights_find_description(const char *weights, Arena *arena, json_object **description,
                                    Error *error);

/* Trees are kept as they are, so this refuses those of another task or other lasting settings. */
bool first_weights_check_trees(Types *types, const TrainRequest *request, const Dataset *dataset,
                               Error *error);

/* If that run trained on the same data, gives a flag by which it held out other rows, or else NULL.
 */
bool first_weights_find_other_split(const TrainRequest *request, const json_object *ours,
                                    const char **flag, Error *error);

#endif
