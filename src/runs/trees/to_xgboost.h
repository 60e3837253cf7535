/* Exports a saved run's trees as XGBoost's JSON model. */
#ifndef HANSA_RUNS_TREES_TO_XGBOOST_H
#define HANSA_RUNS_TREES_TO_XGBOOST_H

#include "runs/saved_run.h"

/* Refuses a model that XGBoost could not follow, and warns of what its user must do differently. */
bool export_to_xgboost(Job *job, SavedRun *run, const char *path, Error *error);

#endif
