/* Carries out one training from start to end. runs/prepare.c settles the request, reads the data
 * and compiles; runs/start.c starts or resumes the folder; and runs/rounds.c runs the rounds and
 * reports on them. */
#ifndef HANSA_RUNS_RUN_H
#define HANSA_RUNS_RUN_H

#include "data/split/cohort.h"
#include "learning/protection.h"
#include "learning/training.h"
#include "programs/task.h"
#include "runs/folder.h"
#include "runs/metrics.h"

/* Set the job, and end with run_close. It must not move. */
typedef struct {
  Job *job;
  Flags flags; /* the user's, with those that a resumed run or the task lends */
  TrainRequest request;
  const char *task_name; /* if it is not what the flags say */
  Task task;
  RunFolder *folder; /* or NULL */
  Dataset *dataset;
  Cohorts *cohorts;
  Execution execution;
  TrainingProgram *program;
  bool is_private;
  Protection protection;
  Training training;
  Wire__ClientRequest *client_request; /* if sites or ranks hold the clients */
  Packer packer;                       /* owns that */
  Metrics metrics;
  size_t round_count;
  size_t rounds_run, failed_in_a_row, bad_rounds; /* since this job began */
} Run;

/* A member of run.json, in a run whose sites have noted which rows they have for it. */
#define KNOWN_TO_SITES "known_to_sites"

/* These are called in turn. The first saves nothing, so a dry run can stop after it. */
bool run_prepare(Run *run, const Flags *flags, Error *error);
bool run_start(Run *run, Error *error);
bool run_rounds(Run *run, Error *error);
/* Gives `ok`, unless the trace cannot be written. */
bool run_close(Run *run, bool ok, Error *error);

/* The record of the run that is being resumed, or NULL. */
static inline const json_object *run_previous_record(const Run *run) {
  return run->folder != NULL ? run->folder->previous : NULL;
}

/* With privacy for clients, the size that is expected. */
static inline size_t run_cohort_size(const Run *run) {
  return run->is_private && run->protection.settings.unit == UNIT_CLIENT
             ? run->protection.cohort_size
             : cohorts_largest(run->cohorts);
}

#endif
