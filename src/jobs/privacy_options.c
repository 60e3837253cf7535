#include "jobs/privacy_options.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/activity.h"
#include "privacy/ledger.h"
#include "privacy/masking.h"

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
const OptionGroup unit_options = {clipping_options_list + 1, 1};

static const Option noise_options_list[] = {
    {INTEGER("noise-seed", NULL, 0, 0x1p53 - 1), FIELD(PrivacyOptions, noise_seed),
     GIVEN(PrivacyOptions, has_noise_seed),
     HELP("Privacy", "make the noise repeatable, and the result not private")},
    {FLAG("secure-aggregation"), FIELD(PrivacyOptions, secure_aggregation), .reach = REACH_FREE,
     HELP("Privacy", "send model updates through a secure sum; with sites, mask every sum")},
};
const OptionGroup noise_options = {noise_options_list, COUNT_OF(noise_options_list)};

static const Option sharing_options_list[] = {
    {INTEGER("max-dropouts", NULL, 0, MAX_PARTIES), FIELD(PrivacyOptions, max_dropouts),
     GIVEN(PrivacyOptions, has_max_dropouts), .reach = REACH_FREE,
     HELP("Privacy", "the sites that may drop out of a sum whose noise they share (default: as "
                     "many as --min-sites allows)")},
    {INTEGER("max-colluders", NULL, 0, MAX_PARTIES), FIELD(PrivacyOptions, max_colluders),
     GIVEN(PrivacyOptions, has_max_colluders), .reach = REACH_FREE,
     HELP("Privacy", "the sites that may give away their shares of the noise (default: just under "
                     "a third, and at least 1)")},
    {FLAG("central-noise"), FIELD(PrivacyOptions, has_central_noise), .reach = REACH_FREE,
     HELP("Privacy", "trust the coordinator to add the noise, in place of masked sites")},
};
const OptionGroup sharing_options = {sharing_options_list, COUNT_OF(sharing_options_list)};

bool privacy_check_sharing(const Flags *flags, const char *obstacle, Error *error) {
  static const char *const names[] = {"max-dropouts", "max-colluders"};
  for (size_t i = 0; obstacle != NULL && i < COUNT_OF(names); i++) {
    if (flags_values(flags, names[i]).count == 0) continue;
    error_set(error, HANSA_USAGE_ERROR, "--%s is for noise that sites share, and %s", names[i],
              obstacle);
    return fail_hint(error, "leave it out; docs/privacy.md says when noise is shared");
  }
  return true;
}

bool privacy_choose_quorum(const PrivacyOptions *options, size_t site_count, size_t min_sites,
                           Quorum *quorum, Error *error) {
  size_t spare = site_count - masking_threshold(site_count),
         allowed = min_sites > 0 && min_sites < site_count ? site_count - min_sites : 0,
         dropouts = options->has_max_dropouts ? options->max_dropouts
                    : allowed < spare         ? allowed
                                              : spare;
  if (site_count < 2) {
    error_set(error, HANSA_USAGE_ERROR, "secure aggregation takes at least 2 sites");
    return fail_hint(error, "add sites, or leave out --secure-aggregation");
  }
  if (dropouts > spare) {
    error_set(error, HANSA_USAGE_ERROR, "masks let at most %zu of these %zu sites drop out", spare,
              site_count);
    return fail_hint(error, "lower --max-dropouts");
  }
  *quorum =
      (Quorum){site_count - dropouts,
               options->has_max_colluders ? options->max_colluders : masking_colluders(site_count)};
  if (masking_threshold_against(site_count, quorum->colluders) <= quorum->needed) return true;
  error_set(error, HANSA_USAGE_ERROR,
            "if %zu of these %zu sites may drop out, masks hold against at most %zu colluders",
            dropouts, site_count, 2 * quorum->needed - site_count - 1);
  return fail_hint(error, "lower --max-colluders, or allow fewer dropouts");
}

Quorum privacy_quorum(const PrivacyOptions *options, size_t site_count) {
  if (!options->has_max_dropouts || !options->has_max_colluders) return (Quorum){0};
  return (Quorum){site_count > options->max_dropouts ? site_count - options->max_dropouts : 1,
                  options->max_colluders};
}

/* Of the noise when every site answers, over the least that the epsilon needs. */
static double excess_of(Quorum quorum, size_t site_count) {
  return sqrt((double)site_count / (double)(quorum.needed - quorum.colluders));
}

void privacy_describe_quorum(Quorum quorum, size_t site_count, Text *text) {
  text_add(text,
           " Each of the %zu sites adds a share of the noise before masking, so the coordinator "
           "sees no exact sum. The epsilon holds if up to %zu drop out and up to %zu collude, for "
           "which the noise is up to %.3g times as large.",
           site_count, site_count - quorum.needed, quorum.colluders, excess_of(quorum, site_count));
}

bool privacy_attach_quorum(Quorum quorum, size_t site_count, json_object *parent, Error *error) {
  const char *names[] = {"sites", "max_dropouts", "max_colluders"};
  size_t counts[] = {site_count, site_count - quorum.needed, quorum.colluders};
  json_object *object = json_attach(parent, "shared_noise", json_object_new_object(), error);
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (json_attach(object, names[i], json_object_new_uint64(counts[i]), error) == NULL)
      return false;
  return true;
}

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
