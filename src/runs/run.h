/* Carries out one training from start to end. runs/prepare.c settles the request, reads the data
 * and compiles, with what runs/defaults.c chooses; runs/start.c starts or resumes the folder; and
 * runs/rounds.c runs the rounds and reports on them. */
#ifndef HANSA_RUNS_RUN_H
#define HANSA_RUNS_RUN_H

#include "data/split/cohort.h"
#include "learning/protection.h"
#include "learning/training.h"
#include "programs/preferences.h"
#include "programs/task.h"
#include "runs/folder.h"
#include "runs/metrics/metrics.h"
#include "runs/metrics/stopping.h"
#include "runs/metrics/traffic.h"

/* Set the job, and end with run_close. It must not move. */
typedef struct {
  Job *job;
  Flags flags; /* the user's, with those that a resumed run or the task lends */
  TrainRequest request;
  const char *task_name; /* if it is not what the flags say */
  Task task;
  ModelFacts model;
  RunFolder *folder; /* or NULL */
  Dataset *dataset;
  Cohorts *cohorts;
  Execution execution;
  TrainingProgram *program;
  bool is_private;
  const char *shaping_flag; /* one of the user's that says how to train, or NULL */
  bool chooses_defaults;    /* nothing has said how to train */
  bool pools;               /* as in AlgorithmFacts */
  Protection protection;
  Training training;
  Wire__ClientRequest *client_request; /* if sites or ranks hold the clients */
  Packer packer;                       /* owns that */
  Metrics metrics;
  Traffic traffic;
  Stopping stopping;
  size_t round_count;                             /* it falls when the run ends early */
  size_t rounds_run, failed_in_a_row, bad_rounds; /* since this job began */
  bool is_cut_short;                              /* by the job's supervisor */
  Text diagnosis; /* of what was not finite in the latest round; often empty */
} Run;

/* A member of run.json, in a run whose sites have noted which rows they have for it. */
#define KNOWN_TO_SITES "known_to_sites"
/* Another, in a run whose masked sum is packed: see ProgramSettings. */
#define ROUND_ROWS "round_rows"

/* These are called in turn. The first saves nothing, so a dry run can stop after it. */
bool run_prepare(Run *run, const Flags *flags, Error *error);
bool run_start(Run *run, Error *error);
bool run_rounds(Run *run, Error *error);
/* Gives `ok`, unless the trace cannot be written. */
bool run_close(Run *run, bool ok, Error *error);

/* Both parse the request again. The second leaves a flag that was given, and a resumed run, which
 * has recorded what it took. Its value may be NULL. */
bool run_set_flag(Run *run, const char *name, const char *value, Error *error);
bool run_take_default(Run *run, const char *name, const char *value, Error *error);

/* Adds what is known so far of how the run ends: `converged`, and with --patience `best_round`. */
bool run_attach_outcome(const Run *run, json_object *object, Error *error);

/* The name of a flag that says how to train, or NULL. */
const char *defaults_find_shaping_flag(const Flags *flags);
/* Comes first. It finds the model's facts, and sets the flags that follow from them. */
bool defaults_follow_model(Run *run, Error *error);
/* Comes once the model is known, and updates the facts. */
bool defaults_choose_algorithm(Run *run, AlgorithmFacts *facts, Error *error);
/* Comes once the algorithm's metrics are declared, and says what the run's Stopping is to do. */
bool defaults_choose_rounds(Run *run, Error *error);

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
