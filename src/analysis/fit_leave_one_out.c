#include "analysis/fit_leave_one_out.h"

#include "analysis/fit_result.h"
#include "analysis/fit_scores.h"

/* Each costs a whole fit. */
enum { MAX_LEFT_OUT = 200 };

bool fit_check_leaving_out(const Fit *fit, Error *error) {
  size_t count = fit_count_clients(fit);
  if (count < 2) {
    error_set(error, HANSA_USAGE_ERROR, "--leave-one-out needs at least two sites");
    return fail_hint(error, "name their column with --client-column, or give a file for each");
  }
  if (count <= MAX_LEFT_OUT) return true;
  error_set(error, HANSA_LIMIT_ERROR,
            "--leave-one-out makes a fit for each site, and takes at most %d, not %zu",
            MAX_LEFT_OUT, count);
  return fail_hint(error, "give --client-column a column that groups them, such as a region");
}

static bool attach_scores(Fit *fit, FitScorer *scorer, const Estimate *estimate, uint32_t client,
                          json_object *entry, Error *error) {
  json_object *theta =
      json_object_object_get(json_object_object_get(estimate->result, "summary"), "theta");
  if (!fit_attach_coefficients(fit, estimate, entry, error) ||
      (theta != NULL && json_attach(entry, "theta", json_object_get(theta), error) == NULL))
    return false;
  json_object *scores = json_attach(entry, "scores", json_object_new_object(), error);
  if (!fit_scorer_score(scorer, entry, &client, scores, error)) return false;
  json_object_object_del(scores, "calibration");
  return true;
}

static bool leave_out(Fit *fit, FitScorer *scorer, uint32_t client, json_object *entry,
                      Error *error) {
  uint32_t others[MAX_LEFT_OUT];
  size_t count = fit_count_clients(fit) - 1;
  for (uint32_t i = 0; i < count; i++) others[i] = i + (i >= client);
  Estimate estimate = {0};
  bool ok = json_attach_text(entry, "site", fit_name_client(fit, client), error) &&
            fit_estimate(fit, (FitPart){others, .client_count = count}, &estimate, error) &&
            (estimate.result != NULL
                 ? attach_scores(fit, scorer, &estimate, client, entry, error)
                 : json_attach_text(entry, "problem", estimate.problem.message, error));
  estimate_destroy(&estimate);
  return ok;
}

bool fit_leave_each_out(Fit *fit, json_object *result, Error *error) {
  FitScorer scorer = {&fit->query, &fit->design, .rows = &fit->rows};
  json_object *list = json_attach(result, "leave_one_out", json_object_new_array(), error);
  bool ok = list != NULL && fit_scorer_start(&scorer, &fit->request->fit);
  for (uint32_t client = 0; ok && client < fit_count_clients(fit); client++)
    ok = leave_out(fit, &scorer, client, json_attach(list, NULL, json_object_new_object(), error),
                   error);
  ok = ok && remarks_attach(&scorer.remarks, fit->query.min_rows, result, error);
  fit_scorer_destroy(&scorer);
  return ok;
}
