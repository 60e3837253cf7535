#include "site/budget.h"

#include <string.h>

#include "base/file.h"
#include "formats/json_value.h"
#include "ir/computation.h"
#include "privacy/spending.h"
#include "service/methods.h"
#include "site/policy.h"
#include "site/state.h"

#define LARGEST_CHARGED 1e12

static bool has_limit(const SiteBudget *budget) { return budget->options->has_budget; }

static bool open_ledger(SiteBudget *budget, Error *error) {
  if (budget->ledger.file != NULL) return true;
  if (budget->path == NULL &&
      (budget->path = file_join(budget->folder, SITE_LEDGER_FILE, error)) == NULL)
    return false;
  if (ledger_open(&budget->ledger, budget->path, EXAMPLE_NEIGHBOURS, error)) return true;
  ledger_close(&budget->ledger);
  budget->ledger = (Ledger){0};
  return false;
}

/* The noise has what the thresholds of queries leave of the site's delta. */
static bool find_epsilon(SiteBudget *budget, const Charges *charges, double more_delta,
                         double *epsilon, Error *error) {
  const PrivacyOptions *privacy = &budget->options->privacy;
  return meter_read(&budget->meter, privacy->accountant, charges, NULL,
                    privacy->delta - budget->ledger.delta - more_delta, epsilon, error);
}

bool site_budget_start(SiteBudget *budget, Error *error) {
  const SiteOptions *options = budget->options;
  double spent;
  if (!has_limit(budget)) return true;
  if (!open_ledger(budget, error) ||
      !find_epsilon(budget, &budget->ledger.charges, 0, &spent, error))
    return false;
  job_say(budget->job, HANSA_EVENT_NOTE, "'%s' has spent epsilon %.4g of %.10g, at a delta of %g.",
          budget->path, spent, options->max_epsilon, options->privacy.delta);
  return true;
}

void site_budget_destroy(SiteBudget *budget) {
  ledger_close(&budget->ledger);
  meter_destroy(&budget->meter);
  value_release(budget->program);
  memory_free(budget->mechanisms.items);
  memory_free(budget->path);
}

static bool find_mechanisms(SiteBudget *budget, Value *program, Error *error) {
  if (budget->program == program) return true;
  value_release(budget->program);
  budget->program = NULL;
  budget->mechanisms.count = 0;
  Arena arena = {0};
  Error cause = {0};
  Builder builder = {.arena = &arena, .types = budget->job->types, .error = &cause};
  bool is_private = mechanism_check(
      &builder, build_lambda(&builder, computation_node(program)),
      (Demands){UNIT_EXAMPLE, SIZE_MAX, has_limit(budget), .class_count = budget->class_count},
      &budget->mechanisms);
  arena_destroy(&arena);
  if (!is_private && has_limit(budget)) {
    error_set_code(error, CODE_DENIED,
                   "this site runs only what is private for each example, and %.800s",
                   cause.message);
    return fail_hint(error, "%s",
                     cause.hint[0] != '\0' ? cause.hint
                                           : "train with --privacy-unit example and --epsilon");
  }
  if (!is_private) budget->mechanisms.count = 0;
  budget->program = value_retain(program);
  return true;
}

static Charge charge_of(const Mechanism *mechanism) {
  return (Charge){fmin(mechanism->deviation, LARGEST_CHARGED), mechanism->rate, false,
                  mechanism->count};
}

/* Adds the ledger's own charges to those. */
static bool check_affordable(SiteBudget *budget, Charges *charges, double delta, Error *error) {
  double epsilon = INFINITY,
         limit = has_limit(budget) ? budget->options->max_epsilon : LARGEST_EPSILON;
  bool ok = charges_add_all(charges, &budget->ledger.charges, error) &&
            find_epsilon(budget, charges, delta, &epsilon, error);
  if (!ok || epsilon <= limit) return ok;
  error_set_code(error, CODE_DENIED,
                 has_limit(budget)
                     ? "that would bring this site's epsilon to %.4g, past its budget of %.10g"
                     : "that would bring this site's epsilon to %.4g, and with no --max-epsilon it "
                       "counts only up to %.10g as privacy",
                 epsilon, limit);
  return fail_hint(error, "ask for a lower --epsilon or fewer --rounds; a budget counts every job, "
                          "and only the site can raise it");
}

static bool check_call_affordable(SiteBudget *budget, Error *error) {
  Charges charges = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < budget->mechanisms.count; i++)
    ok = charges_add(&charges, charge_of(&budget->mechanisms.items[i]), error);
  ok = ok && check_affordable(budget, &charges, 0, error);
  memory_free(charges.items);
  return ok;
}

static bool charge(SiteBudget *budget, Error *error) {
  const Mechanisms *mechanisms = &budget->mechanisms;
  for (size_t i = 0; i < mechanisms->count; i++)
    if (mechanisms->items[i].count > LARGEST_CHARGED)
      return fail_code(error, CODE_DENIED, "the program takes more steps than a ledger can hold");
  if (mechanisms->count == 0) return true;
  if (!open_ledger(budget, error) || (has_limit(budget) && !check_call_affordable(budget, error)))
    return false;
  for (size_t i = 0; i < mechanisms->count; i++)
    if (!ledger_charge(&budget->ledger, charge_of(&mechanisms->items[i]), 0, error)) return false;
  budget->charged_calls++;
  return true;
}

bool site_budget_spent(SiteBudget *budget, double *epsilon, Error *error) {
  pthread_mutex_lock(&budget->lock);
  bool ok = find_epsilon(budget, &budget->ledger.charges, 0, epsilon, error);
  pthread_mutex_unlock(&budget->lock);
  return ok;
}

void site_budget_refuse(Error *error) {
  error_set_code(error, CODE_DENIED,
                 "this site has a budget, so it takes part only in private training and queries");
  error_set_hint(error, "give `train` or `analyze` --privacy-unit example and --epsilon");
}

bool site_budget_foresee(SiteBudget *budget, const char *spending, Error *error) {
  if (!has_limit(budget)) return true;
  if (spending[0] == '\0') return site_budget_refuse(error), false;
  json_object *json = NULL;
  Spending planned = {0};
  bool ok = json_parse(spending, strlen(spending), &json, error) &&
            spending_from_json(json, EXAMPLE_NEIGHBOURS, &planned, error);
  json_object_put(json);
  pthread_mutex_lock(&budget->lock);
  ok = ok && check_affordable(budget, &planned.charges, 0, error);
  pthread_mutex_unlock(&budget->lock);
  memory_free(planned.charges.items);
  return ok;
}

bool site_budget_charge(SiteBudget *budget, Value *program, Error *error) {
  pthread_mutex_lock(&budget->lock);
  bool ok = find_mechanisms(budget, program, error) && charge(budget, error);
  pthread_mutex_unlock(&budget->lock);
  return ok;
}

/* ---- Queries ---- */

static Charge charge_of_query(const NoiseTerms *query, size_t roster_count) {
  return (Charge){fmin(noise_terms_assured(query, roster_count), LARGEST_CHARGED), 1, false, 1};
}

static bool check_thresholds(const SiteBudget *budget, double delta, Error *error) {
  double most = budget->options->privacy.delta / 2;
  if (delta == 0 || budget->ledger.delta + delta <= most) return true;
  error_set_code(
      error, CODE_DENIED,
      "withholding rare keys would spend more than the delta of %g that this site has for it",
      most);
  return fail_hint(error, "lower --delta, or list the keys and groups in a --schema");
}

static bool check_queries(SiteBudget *budget, const NoiseTerms *queries, size_t count,
                          size_t roster_count, Error *error) {
  Charges charges = {0};
  double delta = 0;
  bool ok = open_ledger(budget, error), is_free = !has_limit(budget), is_dearer = false;
  for (const NoiseTerms *query = queries; ok && query < queries + count; query++) {
    ok = charges_add(&charges, charge_of_query(query, roster_count), error);
    delta += query->delta;
    is_free &= query->is_approved;
    is_dearer |= noise_terms_assured(query, roster_count) < query->multiplier;
  }
  ok = ok && (is_free || (check_thresholds(budget, delta, error) &&
                          check_affordable(budget, &charges, delta, error)));
  if (!ok && is_dearer && error_code(error) == CODE_DENIED)
    error_set_hint(error, "the site counts on the noise only of peers that it has pinned, less a "
                          "third of them; raise --max-colluders, or ask for a lower --epsilon");
  memory_free(charges.items);
  return ok;
}

bool site_budget_foresee_queries(SiteBudget *budget, const NoiseTerms *queries, size_t count,
                                 size_t roster_count, Error *error) {
  pthread_mutex_lock(&budget->lock);
  bool ok = check_queries(budget, queries, count, roster_count, error);
  pthread_mutex_unlock(&budget->lock);
  return ok;
}

bool site_budget_charge_query(SiteBudget *budget, const NoiseTerms *query, size_t roster_count,
                              Error *error) {
  pthread_mutex_lock(&budget->lock);
  bool ok =
      check_queries(budget, query, 1, roster_count, error) &&
      ledger_charge(&budget->ledger, charge_of_query(query, roster_count), query->delta, error);
  budget->charged_calls += ok;
  pthread_mutex_unlock(&budget->lock);
  return ok;
}
