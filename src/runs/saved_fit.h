/* Saves a fit as a run, and opens it again. */
#ifndef HANSA_RUNS_SAVED_FIT_H
#define HANSA_RUNS_SAVED_FIT_H

#include "data/formula/design_rows.h"
#include "runs/findings.h"

/* `result` is what --json prints. `model` has the `design`, and whatever else predicting needs. The
 * folder is from findings_open_folder. */
bool saved_fit_write(json_object *result, json_object *model, const Flags *flags, RunFolder *folder,
                     Job *job, Error *error);

/* Gives a fit as the job's result, with its tables. */
bool fit_emit(json_object *result, Job *job, Error *error);

/* It must not move. */
typedef struct {
  const char *folder;
  json_object *record; /* NULL if the folder holds no fit */
  json_object *result, *model;
  Design design;
  /* Once new rows have been read. */
  Frame frame;
  Dataset *dataset;
  DesignRows rows;
} SavedFit;

/* A folder that holds anything else is no failure, and has no record. Without `reads_outcome`, the
 * design asks only for what a prediction needs. Close the fit even if this fails. */
bool saved_fit_open(SavedFit *fit, const char *folder, bool reads_outcome, Error *error);
/* Reads the flags' DATA as the fit's own rows were read, where the flags do not say otherwise. For
 * a prediction, no filter applies. */
bool saved_fit_read_rows(SavedFit *fit, Job *job, const Flags *flags, Error *error);
void saved_fit_close(SavedFit *fit);

#endif
