/* Saves a fit as a run, and opens it again. */
#ifndef HANSA_RUNS_SAVED_FIT_H
#define HANSA_RUNS_SAVED_FIT_H

#include "runs/findings.h"

/* `result` is what --json prints. `model` has the `design` and the `covariance`, and whatever else
 * predicting needs. The folder is from findings_open_folder. */
bool saved_fit_write(json_object *result, json_object *model, const Flags *flags, RunFolder *folder,
                     Job *job, Error *error);

/* Gives a fit as the job's result, with its tables. */
bool fit_emit(json_object *result, Job *job, Error *error);

#endif
