/* What `hansa train` sets up from its options. */
#ifndef HANSA_JOBS_TRAINER_H
#define HANSA_JOBS_TRAINER_H

#include "data/cohort.h"
#include "jobs/metrics.h"
#include "jobs/protection.h"
#include "jobs/run_folder.h"
#include "jobs/training.h"

typedef struct {
  Job *job;
  Options options;   /* the job's, and those that a resumed run lends */
  RunFolder *folder; /* or NULL */
  Dataset *dataset;
  Cohorts *cohorts;
  Execution execution;
  Learner *learner;
  bool is_private;
  DataPrivacy data_privacy;
  Protection protection;
  Training training;
  Wire__Recipe *recipe; /* the training's, if sites or ranks hold the clients */
  Packer recipes;       /* owns that */
  Metrics metrics;
  size_t round_count;
  size_t rounds_run, failed_in_a_row, bad_rounds; /* since this job began */
} Trainer;

/* A member of run.json, in a run whose sites have noted which rows they have for it. */
#define KNOWN_TO_SITES "known_to_sites"

/* Settles the options, reads the data and compiles, but saves nothing. */
bool trainer_prepare(Trainer *trainer, Error *error);
/* Then starts the training and its folder, or resumes them. */
bool trainer_start(Trainer *trainer, Error *error);
/* With privacy for clients, the size that is expected. */
size_t trainer_cohort_size(const Trainer *trainer);

#endif
