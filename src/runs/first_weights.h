/* Finds how much privacy the weights that --init names have already spent. */
#ifndef HANSA_RUNS_FIRST_WEIGHTS_H
#define HANSA_RUNS_FIRST_WEIGHTS_H

#include "jobs/train_request.h"
#include "privacy/spending.h"

/* Refuses weights that a run with no privacy learned from the same data, since no noise could cover
 * them. */
bool first_weights_find_spending(const TrainRequest *request, Spending *spending, Error *error);

#endif
