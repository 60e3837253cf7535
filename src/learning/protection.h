/* Makes one training differentially private. It sets the noise, draws the cohorts in secret, and
 * charges each round to the ledger. */
#ifndef HANSA_LEARNING_PROTECTION_H
#define HANSA_LEARNING_PROTECTION_H

#include "compiler/mechanism.h"
#include "jobs/train_request.h"
#include "privacy/ledger.h"
#include "privacy/meter.h"
#include "privacy/spending.h"

/* Start from {0}. It must not move. */
typedef struct {
  const PrivacyOptions *options;
  bool has_first_weights;
  PrivacySettings settings;
  size_t client_count, cohort_size;
  const json_object *previous; /* a resumed run's "privacy", or NULL */
  bool covers_output;    /* all that the run shows and saves must have been through the noise */
  Spending inherited;    /* by the first weights. The caller sets it before compiling a new run */
  Mechanisms mechanisms; /* of one round, for a multiplier of `traced_multiplier` */
  double traced_multiplier;
  size_t round_count;
  Ledger ledger;
  Charges planned; /* what the ledger will have after the last round */
  Meter meter;
  NoiseSource noise;
  bool at_sites, has_test;
  bool has_own_round; /* the algorithm's `private_round`, with no steps. The caller sets it too */
  uint32_t *order;    /* every client; a cohort is a range of them */
  size_t tree_steps;  /* of the tree in use */
} Protection;

/* In these two, `previous` is a resumed run's record, or NULL. */
DataPrivacy protection_of_data(const PrivacyOptions *options, const json_object *previous);
/* Compiles a training program with enough noise, and checks it. The request outlives the
 * protection. */
TrainingProgram *protection_compile(Protection *protection, Types *types,
                                    const TrainRequest *request, const Dataset *dataset,
                                    const json_object *previous, Error *error);
/* Adds what that many more rounds will charge, or as many as --epsilon pays for. */
bool protection_plan(const Protection *protection, size_t rounds, Charges *charges, Error *error);
/* Opens the ledger, unless the path is NULL, and lowers `round_count` to what the budget allows. */
bool protection_start(Protection *protection, Job *job, const char *path, size_t rounds_done,
                      size_t *round_count, Error *error);
/* Charges a round. For clients, it also draws the cohort, in place of the one that it is given. */
bool protection_begin_round(Protection *protection, size_t round, const uint32_t **cohort,
                            size_t *count, Error *error);
/* What the ledger has spent. Unless `is_final`, it may be a little higher: see meter_read. */
bool protection_epsilon(Protection *protection, bool is_final, double *epsilon, Error *error);
void protection_destroy(Protection *protection);

double protection_client_rate(const Protection *protection);

#endif
