/* Records digests of a run's data, code and first weights, and refuses to resume the run if one has
 * changed. */
#ifndef HANSA_RUNS_INPUTS_H
#define HANSA_RUNS_INPUTS_H

#include "data/split/cohort.h"
#include "formats/json.h"
#include "jobs/train_request.h"
#include "programs/training_program.h"

typedef struct {
  const TrainRequest *request;
  const Dataset *dataset;
  Cohorts *cohorts;
  const TrainingProgram *program;
  Value *model;    /* the first */
  bool is_private; /* the record must hold nothing that depends on the rows */
} Inputs;

/* Gives the description that the data is to be read by, or NULL if it is to be fitted: that of the
 * run in --init, or a resumed run's own where fitting would not give it again. */
bool inputs_find_description(const TrainRequest *request, const json_object *previous, Arena *arena,
                             json_object **description, Error *error);
/* A run's digests cover its description as it was written, so a resumed run keeps that, if it says
 * the same in an earlier version. `previous` may be NULL, and outlives the data set's use. */
bool inputs_keep_description(Dataset *dataset, const json_object *previous, Error *error);
/* Whether the data set has the rows, clients and split that the record has a digest of. */
bool inputs_have_rows(const json_object *record, Dataset *dataset, bool *are_same, Error *error);
/* Whether it is a table with the same rows, though their order, clients or split may differ. */
bool inputs_have_same_rows_in_any_order(const json_object *record, const Dataset *dataset);
/* Refuses sites that have agreed on other data than they did for `previous`, unless it is NULL. */
bool inputs_check_sites(const TrainRequest *request, const Dataset *dataset,
                        const json_object *previous, Error *error);
/* Adds them to the record, and refuses any that differ from those in `previous`, unless it is NULL.
 */
bool inputs_record(const Inputs *inputs, json_object *record, const json_object *previous,
                   Error *error);

#endif
