/* What `hansa train` sets up from its options. */
#ifndef HANSA_RUNS_RUN_H
#define HANSA_RUNS_RUN_H

#include "data/split/cohort.h"
#include "learning/protection.h"
#include "learning/training.h"
#include "runs/folder.h"
#include "runs/metrics.h"

typedef struct {
  Job *job;
  Options options;   /* the job's, and those that a resumed run lends */
  RunFolder *folder; /* or NULL */
  Dataset *dataset;
  Cohorts *cohorts;
  Execution execution;
  TrainingProgram *program;
  bool is_private;
  DataPrivacy data_privacy;
  Protection protection;
  Training training;
  Wire__ClientRequest *request; /* the training's, if sites or ranks hold the clients */
  Packer packer;                /* owns that */
  Metrics metrics;
  size_t round_count;
  size_t rounds_run, failed_in_a_row, bad_rounds; /* since this job began */
} Run;

/* A member of run.json, in a run whose sites have noted which rows they have for it. */
#define KNOWN_TO_SITES "known_to_sites"

/* Settles the options, reads the data and compiles, but saves nothing. */
bool run_prepare(Run *run, Error *error);
/* Then starts the training and its folder, or resumes them. */
bool run_start(Run *run, Error *error);
/* With privacy for clients, the size that is expected. */
size_t run_cohort_size(const Run *run);

#endif
