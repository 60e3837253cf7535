/* `hansa privacy` works out the epsilon for some noise, or the noise for an epsilon. */
#include <math.h>

#include "commands/command.h"
#include "jobs/budget.h"

static bool make_charges(void *state, double multiplier, Charges *charges, Error *error) {
  const Options *options = state;
  size_t rounds = option_integer(options, OPTION_PRIVACY_ROUNDS),
         steps = option_integer(options, OPTION_TREE_STEPS);
  if (!option_is(options, OPTION_SAMPLING, "tree")) {
    bool fixed = option_is(options, OPTION_SAMPLING, "fixed");
    double rate = option_given(options, OPTION_SAMPLING_RATE)
                      ? option_number(options, OPTION_SAMPLING_RATE)
                      : 1;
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

static bool check_flags(const Options *options, Error *error) {
  if (!budget_is_asked(options))
    return fail(error, HANSA_USAGE_ERROR, "give --noise-multiplier, or --epsilon to find one");
  if (option_is(options, OPTION_SAMPLING, "tree") ? option_given(options, OPTION_SAMPLING_RATE)
                                                  : option_given(options, OPTION_TREE_STEPS))
    return fail(error, HANSA_USAGE_ERROR,
                "--sampling tree takes --tree-steps, and the others take --sampling-rate");
  return options_check_apart(options, OPTION_EPSILON, OPTION_NOISE_MULTIPLIER, error);
}

static bool emit(Job *job, double multiplier, const Charges *charges, Error *error) {
  const Options *options = job->options;
  double delta = option_number(options, OPTION_DELTA), epsilon = 0, on_integers = 0;
  if (!budget_epsilon(options, charges, &epsilon, error) ||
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

bool run_privacy(Job *job, Error *error) {
  const Options *options = job->options;
  double multiplier = option_number(options, OPTION_NOISE_MULTIPLIER);
  Charges charges = {0};
  bool ok = check_flags(options, error) &&
            (!option_given(options, OPTION_EPSILON) ||
             accountant_calibrate(budget_accountant(options), make_charges, (void *)options,
                                  option_number(options, OPTION_EPSILON),
                                  option_number(options, OPTION_DELTA), &multiplier, error)) &&
            make_charges((void *)options, multiplier, &charges, error) &&
            emit(job, multiplier, &charges, error);
  memory_free(charges.items);
  return ok;
}
