/* Declares the options for differential privacy, which `train`, `analyze`, `privacy` and `serve`
 * share. Each group fills a PrivacyOptions. */
#ifndef HANSA_JOBS_PRIVACY_OPTIONS_H
#define HANSA_JOBS_PRIVACY_OPTIONS_H

#include "base/secret.h"
#include "base/text.h"
#include "compiler/mechanism.h"
#include "compiler/shared_noise.h"
#include "formats/json.h"
#include "jobs/flags.h"
#include "privacy/accountant.h"

typedef enum { SAMPLING_POISSON, SAMPLING_FIXED, SAMPLING_TREE } Sampling;

typedef struct {
  double epsilon, noise_multiplier, delta, sampling_rate, clip;
  uint64_t noise_seed;
  bool has_epsilon, has_noise_multiplier, has_sampling_rate, has_clip, has_noise_seed;
  Accountant accountant;
  Sampling sampling;
  PrivacyUnit unit;
  bool secure_aggregation, has_central_noise;
  size_t max_dropouts, max_colluders;
  bool has_max_dropouts, has_max_colluders;
} PrivacyOptions;

extern const OptionGroup budget_options, delta_options, sampling_options, clipping_options,
    unit_options, noise_options, sharing_options;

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

/* Whether noise could be shared among sites: they mask their sums, and nothing needs it elsewhere.
 */
static inline bool privacy_can_share(const PrivacyOptions *options) {
  return options->secure_aggregation && !options->has_central_noise && !options->has_noise_seed &&
         (options->has_noise_multiplier ? options->noise_multiplier > 0 : options->has_epsilon);
}
/* Refuses the flags of shared noise, unless `obstacle` is NULL. That says why none is shared. */
bool privacy_check_sharing(const Flags *flags, const char *obstacle, Error *error);
/* What that many sites' shares are to rely on, from the flags or else from --min-sites. */
bool privacy_choose_quorum(const PrivacyOptions *options, size_t site_count, size_t min_sites,
                           Quorum *quorum, Error *error);
/* The same once both flags are set, or else {0}. No count of sites can turn the sharing off. */
Quorum privacy_quorum(const PrivacyOptions *options, size_t site_count);
/* Adds a sentence on who adds the noise, and what it holds against. */
void privacy_describe_quorum(Quorum quorum, size_t site_count, Text *text);
/* Adds the same to a result or a record, as `shared_noise`. */
bool privacy_attach_quorum(Quorum quorum, size_t site_count, json_object *parent, Error *error);

/* What a training's charges protect, as a ledger's header says it. */
const char *privacy_neighbours(const PrivacyOptions *options);
/* Makes the source the activity's, and seeds it if --noise-seed says so. */
void privacy_use_noise(const PrivacyOptions *options, NoiseSource *source);

#endif
