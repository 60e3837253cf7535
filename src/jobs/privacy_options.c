#include "jobs/privacy_options.h"

#include <float.h>
#include <string.h>

#include "base/activity.h"
#include "privacy/ledger.h"

static const Option budget_options_list[] = {
    {NUMBER("epsilon", 1e6), FIELD(PrivacyOptions, epsilon), GIVEN(PrivacyOptions, has_epsilon),
     .reach = REACH_FREE, HELP("Privacy", "the privacy budget, which sets the noise")},
    {NUMBER("noise-multiplier", 1e7), FIELD(PrivacyOptions, noise_multiplier),
     GIVEN(PrivacyOptions, has_noise_multiplier), .reach = REACH_FREE,
     HELP("Privacy", "the noise's deviation, over what one unit can add")},
};
const OptionGroup budget_options = {budget_options_list, COUNT_OF(budget_options_list)};

static const Option delta_options_list[] = {
    {KIND(NUMBER, "delta", "X", "1e-05"), .most = 1 - DBL_EPSILON, FIELD(PrivacyOptions, delta),
     .reach = REACH_FREE, HELP("Privacy", "the delta that goes with the epsilon")},
};
const OptionGroup delta_options = {delta_options_list, COUNT_OF(delta_options_list)};

static const Option sampling_options_list[] = {
    {TEXT("accountant", "pld|rdp", "pld"), FIELD(PrivacyOptions, accountant),
     HELP("Privacy", "how to work the epsilon out")},
    {TEXT("sampling", "poisson|fixed|tree", "poisson"), FIELD(PrivacyOptions, sampling),
     .reach = REACH_FREE,
     HELP("Privacy", "draw each client by chance, a fixed number, or each once a tree (DP-FTRL)")},
    {NUMBER("sampling-rate", 1), FIELD(PrivacyOptions, sampling_rate),
     GIVEN(PrivacyOptions, has_sampling_rate), .reach = REACH_FREE,
     HELP("Privacy",
          "the chance that a unit is drawn (in training, for examples, 0.1 by default, or 0.25 "
          "with trees)")},
};
const OptionGroup sampling_options = {sampling_options_list, COUNT_OF(sampling_options_list)};

static const Option clipping_options_list[] = {
    {NUMBER("clip", 1e20), FIELD(PrivacyOptions, clip), GIVEN(PrivacyOptions, has_clip),
     .reach = REACH_FREE,
     HELP("Privacy", "the largest norm of one unit's update or gradient (default: 1)")},
    {TEXT("privacy-unit", "client|example", "client"), FIELD(PrivacyOptions, unit),
     .reach = REACH_FREE, HELP("Privacy", "what the epsilon protects")},
};
const OptionGroup clipping_options = {clipping_options_list, COUNT_OF(clipping_options_list)};

static const Option noise_options_list[] = {
    {INTEGER("noise-seed", NULL, 0, 0x1p53 - 1), FIELD(PrivacyOptions, noise_seed),
     GIVEN(PrivacyOptions, has_noise_seed),
     HELP("Privacy", "make the noise repeatable, and the result not private")},
    {FLAG("secure-aggregation"), FIELD(PrivacyOptions, secure_aggregation), .reach = REACH_FREE,
     HELP("Privacy", "send model updates through a secure sum; with sites, mask every sum")},
};
const OptionGroup noise_options = {noise_options_list, COUNT_OF(noise_options_list)};

const char *privacy_neighbours(const PrivacyOptions *options) {
  return options->unit == UNIT_EXAMPLE         ? EXAMPLE_NEIGHBOURS
         : options->sampling == SAMPLING_FIXED ? "replace one client"
         : options->sampling == SAMPLING_TREE  ? "zero one client"
                                               : "add or remove one client";
}

void privacy_use_noise(const PrivacyOptions *options, NoiseSource *source) {
  source->seeded = options->has_noise_seed;
  memcpy(source->seed, &options->noise_seed, sizeof options->noise_seed);
  activity()->noise = source;
}
