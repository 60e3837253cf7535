/* What the privacy flags ask for, for any command that takes them. */
#ifndef HANSA_JOBS_BUDGET_H
#define HANSA_JOBS_BUDGET_H

#include <string.h>

#include "base/activity.h"
#include "base/secret.h"
#include "jobs/options.h"
#include "privacy/accountant.h"

static inline Accountant budget_accountant(const Options *options) {
  return option_is(options, OPTION_ACCOUNTANT, "rdp") ? ACCOUNTANT_RDP : ACCOUNTANT_PLD;
}

static inline bool budget_epsilon(const Options *options, const Charges *charges, double *epsilon,
                                  Error *error) {
  return accountant_epsilon(budget_accountant(options), charges,
                            option_number(options, OPTION_DELTA), epsilon, error);
}

static inline bool budget_is_asked(const Options *options) {
  return option_given(options, OPTION_EPSILON) || option_given(options, OPTION_NOISE_MULTIPLIER);
}

/* Makes the source the activity's, and seeds it if --noise-seed says so. */
static inline void budget_use_noise(const Options *options, NoiseSource *source) {
  uint64_t seed = option_integer(options, OPTION_NOISE_SEED);
  source->seeded = option_given(options, OPTION_NOISE_SEED);
  memcpy(source->seed, &seed, sizeof seed);
  activity()->noise = source;
}

#endif
