/* Scores a saved run's model at sites, from sums that they give together and, unless those are
 * masked, each alone. */
#ifndef HANSA_RUNS_EVALUATION_AT_SITES_H
#define HANSA_RUNS_EVALUATION_AT_SITES_H

#include "jobs/execution.h"
#include "runs/saved_run.h"

/* The execution has reached the sites, and the flags are those of `hansa eval`. It fills the result
 * as in learning/evaluation.h. */
bool evaluation_at_sites(SavedRun *run, Job *job, Execution *execution, const Flags *flags,
                         json_object *result, Error *error);

#endif
