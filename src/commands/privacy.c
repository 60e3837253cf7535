/* `hansa privacy` works out the epsilon for some noise, or the noise for an epsilon. */
#include <math.h>

#include "commands/command.h"
#include "jobs/privacy_options.h"

typedef struct {
  PrivacyOptions privacy;
  size_t rounds, tree_steps;
} AccountingRequest;

static const Option accounting_options_list[] = {
    {INTEGER("rounds", "100", 0, 1e9), FIELD(AccountingRequest, rounds),
     HELP("Privacy", "how many times noise is added")},
    {INTEGER("tree-steps", NULL, 1, 1e9), FIELD(AccountingRequest, tree_steps),
     HELP("Privacy", "the rounds in one tree (default: all)")},
};
static const OptionGroup accounting_options = {accounting_options_list,
                                               COUNT_OF(accounting_options_list)};

static const RequestPart request_parts[] = {
    {&budget_options, offsetof(AccountingRequest, privacy)},
    {&delta_options, offsetof(AccountingRequest, privacy)},
    {&sampling_options, offsetof(AccountingRequest, privacy)},
    {&accounting_options, 0},
    {0}};

static bool make_charges(void *state, double multiplier, Charges *charges, Error *error) {
  const AccountingRequest *request = state;
  const PrivacyOptions *options = &request->privacy;
  size_t rounds = request->rounds, steps = request->tree_steps;
  if (options->sampling != SAMPLING_TREE) {
    bool fixed = options->sampling == SAMPLING_FIXED;
    double rate = options->has_sampling_rate ? options->sampling_rate : 1;
    return charges_add(
        charges, (Charge){fixed ? multiplier / 2 : multiplier, rate, fixed, (double)rounds}, error);
  }
  if (steps == 0) steps = rounds + 1;
  Charge whole = charge_of_tree(multiplier, steps);
  size_t tree_count = rounds / steps;
  whole.count *= (double)tree_count;
  return charges_add(charges, whole, error) &&
         charges_add(charges, charge_of_tree(multiplier, rounds % steps), error);
}

static bool check_flags(const Flags *flags, const PrivacyOptions *options, Error *error) {
  if (!privacy_is_asked(options))
    return fail(error, HANSA_USAGE_ERROR, "give --noise-multiplier, or --epsilon to find one");
  if (options->sampling == SAMPLING_TREE ? options->has_sampling_rate
                                         : flags_use(flags, "tree-steps"))
    return fail(error, HANSA_USAGE_ERROR,
                "--sampling tree takes --tree-steps, and the others take --sampling-rate");
  return flags_check_apart(flags, "epsilon", "noise-multiplier", error);
}

static bool emit(Job *job, const PrivacyOptions *options, double multiplier, const Charges *charges,
                 Error *error) {
  double delta = options->delta, epsilon = 0, on_integers = 0;
  if (!privacy_epsilon(options, charges, &epsilon, error) ||
      !accountant_epsilon(ACCOUNTANT_RDP_INTEGERS, charges, delta, &on_integers, error))
    return false;
  Text text = {0};
  text_add(&text, "epsilon %.5g at delta %g, with a noise multiplier of %.5g", epsilon, delta,
           multiplier);
  json_object *object = json_object_new_object();
  bool ok = (isinf(epsilon) ? json_attach_text(object, "epsilon", "inf", error)
                            : json_attach_number(object, "epsilon", epsilon, error)) &&
            json_attach_number(object, "noise_multiplier", multiplier, error) &&
            json_attach_number(object, "delta", delta, error) &&
            json_attach_number(object, "epsilon_rdp_integer_orders", on_integers, error) &&
            job_result(job, &text, object, error);
  json_object_put(object);
  memory_free(text.items);
  return ok;
}

static bool run_privacy(Job *job, const Flags *flags, Error *error) {
  AccountingRequest request = {0};
  flags_parse(flags, &request);

  const PrivacyOptions *options = &request.privacy;
  double multiplier = options->noise_multiplier;
  Charges charges = {0};
  bool ok = check_flags(flags, options, error) &&
            (!options->has_epsilon ||
             accountant_calibrate(options->accountant, make_charges, &request, options->epsilon,
                                  options->delta, &multiplier, error)) &&
            make_charges(&request, multiplier, &charges, error) &&
            emit(job, options, multiplier, &charges, error);
  memory_free(charges.items);
  return ok;
}

const Command privacy_command = {
    {"privacy", "Work out the epsilon for some noise, or the noise for an epsilon",
     "hansa privacy --sampling-rate 0.01 --noise-multiplier 1 --rounds 1000 --delta 1e-5",
     COMMON("epsilon", "noise-multiplier", "delta", "sampling-rate", "rounds")},
    request_parts,
    run_privacy};
