#include "site/disclosure/noised_query.h"

#include <math.h>
#include <string.h>

#include "clients/query.h"
#include "site/budget.h"

bool noised_query_refuse_exact(const Policy *policy, Error *error) {
  if (policy_has_budget(policy)) return site_budget_refuse(error), false;
  error_set_code(error, CODE_DENIED,
                 "a query that protects examples gets only sums with this site's noise in them");
  return fail_hint(error, "use the release of Hansa that the site has");
}

static bool refuse_question(Error *error) {
  error_set_code(error, CODE_DENIED, "the question would not protect each of this site's rows");
  return fail_hint(error, "use the release of Hansa that the site has");
}

static bool is_keyed(const Wire__Question *question) {
  return strcmp(question->function, "keyed") == 0;
}

/* These take one trip, in which a row moves the sums by no more than the noise is made for. */
static bool is_understood(const Wire__Question *question) {
  static const char *const on_numbers[] = {"bounded_sum", "mean", "variance", "histogram",
                                           "quantiles"};
  if (is_keyed(question))
    return question->needed == 1 && question->delta > 0 && question->delta < 1;
  return strcmp(question->function, "count") == 0 ||
         (names_hold((Names){on_numbers, COUNT_OF(on_numbers)}, question->function) &&
          question->is_bounded && question->low < question->high &&
          isfinite(question->high - question->low) && question->bins > 0);
}

/* An owner reads and approves the job's flags, and the caller works out the noise for them. */
static bool keeps_to_job(const PrivacyOptions *asked, const Wire__Question *question,
                         Error *error) {
  Charge charge = {question->multiplier, 1, false, 1};
  double epsilon = INFINITY;
  if (is_keyed(question) && question->delta > asked->delta) return false;
  if (asked->has_noise_multiplier) return question->multiplier >= asked->noise_multiplier;
  return asked->has_epsilon &&
         accountant_epsilon(ACCOUNTANT_RDP, &(Charges){&charge, 1, 1}, asked->delta, &epsilon,
                            error) &&
         epsilon <= asked->epsilon * 1.001;
}

bool noised_query_terms(const Policy *policy, const SiteJob *job, const Wire__Question *question,
                        NoiseTerms *terms, Error *error) {
  if (question == NULL || !question->per_example || !question->is_private)
    return noised_query_refuse_exact(policy, error);
  /* A limit on a client's rows would let one row push another out. */
  if (!is_understood(question) || question->most + (uint64_t)question->most_per_key > 0 ||
      question->by_clients || question->needed <= question->colluders ||
      !(question->multiplier >= 0 && question->multiplier < INFINITY) ||
      !keeps_to_job(&job->asked.train.privacy, question, error))
    return error->status == HANSA_OK && refuse_question(error);
  *terms = (NoiseTerms){{question->needed, question->colluders},
                        question->multiplier,
                        is_keyed(question) ? question->delta : 0,
                        .is_charged = true,
                        .is_approved = policy->min_rows == 0 ||
                                       policy_decision(policy, &job->digests) == DECISION_APPROVED};
  return true;
}

/* A type with a size in it would fit only that many rows. A group with no place in the sums would
 * fail the call only if some row had it. */
bool noised_query_check_request(const Policy *policy, const SiteJob *job,
                                const Wire__ClientRequest *request, const Type *type,
                                Error *error) {
  Types *types = policy->serve->types;
  const Wire__Question *question = request->question;
  const Type *wanted = is_keyed(question) ? key_clients_type(types, request->limbs, error)
                                          : row_clients_type(types, error);
  if (wanted == NULL) return false;
  bool fits = is_keyed(question) ? request->kind == WIRE__CLIENT_REQUEST__KIND__KEYS
                                 : request->kind == WIRE__CLIENT_REQUEST__KIND__ROWS &&
                                       request->n_names <= question->groups;
  return (fits && type == wanted && job->observations.kind != OBSERVE_WORDS) ||
         refuse_question(error);
}
