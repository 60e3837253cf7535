/* Finds out whether data is what a saved run was trained on, and which of its rows then trained
 * it. */
#ifndef HANSA_RUNS_TRAINING_ROWS_H
#define HANSA_RUNS_TRAINING_ROWS_H

#include "data/split/row_set.h"
#include "runs/saved_run.h"

typedef enum {
  ROWS_ARE_NEW,        /* as far as can be told */
  ROWS_WERE_SPLIT,     /* the set has those that trained, and there may be others */
  ROWS_WERE_TRAINED,   /* none of them was held out */
  ROWS_MAY_BE_A_SITES, /* the run trained at sites */
  ROWS_HAVE_CHANGED    /* the run trained on a file of that name, but on other rows */
} Acquaintance;

/* Of the options, only the paths, the pipes and the tables' layout count. The set starts empty. */
bool training_rows_recognise(const SavedRun *run, Job *job, const DataOptions *given,
                             RowSet *trained_rows, Acquaintance *found, Error *error);

#endif
