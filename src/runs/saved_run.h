/* Opens a run folder so that its model can be used. The files that the run was trained from need
 * not exist. */
#ifndef HANSA_RUNS_SAVED_RUN_H
#define HANSA_RUNS_SAVED_RUN_H

#include "data/table/pipes.h"
#include "learning/predictor.h"
#include "runs/folder.h"

/* It must not move. */
typedef struct {
  Compilation compilation;
  const char *paths[RUN_FILE_COUNT];
  json_object *record;
  const Node *graph;  /* see TRAINING_OUTPUTS */
  Dataset *described; /* has no rows */
  TaskProgram task;
  Predictor predictor;
  struct RowSet *trained_rows; /* if it is set, those rows of the data are left out */
  Pipes pipes;
} SavedRun;

/* Reads only run.json. The paths live in the arena. */
json_object *saved_run_record(const char *folder, Arena *arena, const char *paths[RUN_FILE_COUNT],
                              Error *error);

/* It must be closed even if this fails. */
bool saved_run_open(SavedRun *run, Job *job, const char *folder, Error *error);
/* Reads DATA into the predictor, with the run's own data flags where these have none. */
bool saved_run_read_data(SavedRun *run, Job *job, const Flags *flags, bool labelled, Error *error);
void saved_run_close(SavedRun *run);

#endif
