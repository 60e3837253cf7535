/* Declares what `hansa train` is asked to do. A site parses the same request from the flags that
 * its coordinator sends. */
#ifndef HANSA_JOBS_TRAIN_REQUEST_H
#define HANSA_JOBS_TRAIN_REQUEST_H

#include "jobs/data_options.h"
#include "jobs/execution_options.h"
#include "jobs/job.h"
#include "jobs/privacy_options.h"
#include "programs/training_program.h"

/* How a client goes through its rows in a round. */
typedef struct {
  size_t batch_size, epochs, steps; /* `steps` is 0 unless it was given */
  bool keeps_order;
  double dropout_rate, straggler_rate;
  uint64_t seed;
  bool samples_rows; /* each step draws its own, for the privacy of examples */
} ClientOptions;

typedef struct {
  const char *folder; /* or NULL */
  size_t checkpoint_every;
  bool resumes, writes_events, runs_baselines, is_dry_run;
} SavingOptions;

typedef struct {
  DataOptions data;
  ProgramSettings program;
  ClientOptions clients;
  size_t rounds, clients_per_round, eval_every;
  size_t patience; /* or 0 */
  bool until_converged;
  const char *cohorts; /* a file, or NULL */
  SavingOptions saving;
  PrivacyOptions privacy;
  ExecutionOptions execution;
} TrainRequest;

extern const OptionGroup training_options, saving_options;

/* For any request that starts with a TrainRequest. */
#define TRAIN_REQUEST_PARTS                                                                        \
  {&path_options, offsetof(TrainRequest, data)}, {&training_options, 0},                           \
      {&saving_options, offsetof(TrainRequest, saving)},                                           \
      {&example_options, offsetof(TrainRequest, data)},                                            \
      {&reading_options, offsetof(TrainRequest, data)},                                            \
      {&budget_options, offsetof(TrainRequest, privacy)},                                          \
      {&delta_options, offsetof(TrainRequest, privacy)},                                           \
      {&sampling_options, offsetof(TrainRequest, privacy)},                                        \
      {&clipping_options, offsetof(TrainRequest, privacy)},                                        \
      {&schema_options, offsetof(TrainRequest, data)},                                             \
      {&noise_options, offsetof(TrainRequest, privacy)},                                           \
      {&sharing_options, offsetof(TrainRequest, privacy)},                                         \
      {&process_options, offsetof(TrainRequest, execution)},                                       \
      {&engine_options, offsetof(TrainRequest, execution)}, {                                      \
    &coordinator_options, offsetof(TrainRequest, execution)                                        \
  }

extern const RequestPart train_request_parts[];

/* As flags_parse, and then sets the fields that follow from others. */
void train_request_parse(const Flags *flags, Job *job, TrainRequest *request);
/* Refuses flags that do not go together, and pairings that privacy has no accounting for. */
bool train_request_check(const Flags *flags, const TrainRequest *request, Error *error);

/* The size of a private run's cohort, on average. */
double train_expected_clients(const TrainRequest *request, const Dataset *dataset);
/* Whether sites are to share its noise, unless it is a resumed run that began without that. */
bool train_can_share_noise(const TrainRequest *request);
/* As the request gives them, so with no multiplier if --epsilon is to set that. */
PrivacySettings train_privacy_settings(const TrainRequest *request, const Dataset *dataset);

#endif
