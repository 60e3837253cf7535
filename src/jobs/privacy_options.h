/* Declares the options for differential privacy, which `train`, `analyze`, `privacy` and `serve`
 * share. Each group fills a PrivacyOptions. */
#ifndef HANSA_JOBS_PRIVACY_OPTIONS_H
#define HANSA_JOBS_PRIVACY_OPTIONS_H

#include "base/secret.h"
#include "compiler/mechanism.h"
#include "jobs/option.h"
#include "privacy/accountant.h"

typedef enum { SAMPLING_POISSON, SAMPLING_FIXED, SAMPLING_TREE } Sampling;

typedef struct {
  double epsilon, noise_multiplier, delta, sampling_rate, clip;
  uint64_t noise_seed;
  bool has_epsilon, has_noise_multiplier, has_sampling_rate, has_clip, has_noise_seed;
  Accountant accountant;
  Sampling sampling;
  PrivacyUnit unit;
  bool secure_aggregation;
} PrivacyOptions;

extern const OptionGroup budget_options, delta_options, sampling_options, clipping_options,
    noise_options;

/* Whether they ask for noise, or for clipping alone. */
static inline bool privacy_is_asked(const PrivacyOptions *options) {
  return options->has_epsilon || options->has_noise_multiplier || options->has_clip;
}

/* Whether the epsilon would be false unless the scaling, levels and classes are public. */
static inline bool privacy_needs_public_data(const PrivacyOptions *options, DataPrivacy data) {
  return data.has_noise && !options->has_noise_seed;
}

static inline const char *privacy_unit_name(PrivacyUnit unit) {
  return unit == UNIT_CLIENT ? "client" : "example";
}

static inline bool privacy_epsilon(const PrivacyOptions *options, const Charges *charges,
                                   double *epsilon, Error *error) {
  return accountant_epsilon(options->accountant, charges, options->delta, epsilon, error);
}

/* What a training's charges protect, as a ledger's header says it. */
const char *privacy_neighbours(const PrivacyOptions *options);
/* Makes the source the activity's, and seeds it if --noise-seed says so. */
void privacy_use_noise(const PrivacyOptions *options, NoiseSource *source);

#endif
