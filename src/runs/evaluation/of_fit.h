/* Scores a saved fit on the rows of files or of sites, overall and for each client. */
#ifndef HANSA_RUNS_EVALUATION_OF_FIT_H
#define HANSA_RUNS_EVALUATION_OF_FIT_H

#include "jobs/execution.h"
#include "runs/saved_fit.h"

/* The fit has been opened with its outcome, the execution has reached any sites, and the flags are
 * those of `hansa eval`. It fills the result as in learning/evaluation.h. */
bool evaluation_of_fit(SavedFit *fit, Job *job, Execution *execution, const Flags *flags,
                       json_object *result, Error *error);

#endif
