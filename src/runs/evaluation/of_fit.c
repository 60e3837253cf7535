#include "runs/evaluation/of_fit.h"

#include "analysis/fit_scores.h"
#include "coordinator/agreement_design.h"
#include "coordinator/withheld.h"
#include "jobs/data_options.h"
#include "runs/record.h"

typedef struct {
  FitOptions fit;
  DataOptions data;
} ScoringRequest;

static const RequestPart job_parts[] = {{&regression_options, offsetof(ScoringRequest, fit)},
                                        {&fit_options, offsetof(ScoringRequest, fit)},
                                        {&reading_options, offsetof(ScoringRequest, data)},
                                        {0}};

static bool was_at_sites(const SavedFit *fit) { return record_option(fit->record, "data") == NULL; }

/* How the fit's own files were laid out and spelt says nothing of a site's. */
static bool choose_flags(const SavedFit *fit, const Flags *given, Flags *flags, Error *error) {
  static const char *const lent[] = {"regression", "formula", "family", "link",
                                     "weights",    "where",   "map"};
  bool ok = true;
  for (size_t i = 0; ok && i < reading_options.count; i++)
    ok = flags_copy(flags, given, reading_options.options[i].info.name, error);
  for (size_t i = 0; ok && i < COUNT_OF(lent) - !was_at_sites(fit); i++)
    ok = record_lend_option(fit->record, option_named(job_parts, lent[i]), flags, error);
  return ok;
}

static bool has_own_file(const SavedFit *fit, Names paths) {
  const json_object *own = record_option(fit->record, "data");
  Path record = file_path(fit->folder, "run.json");
  for (size_t i = 0; i < json_count(own); i++)
    for (size_t j = 0; json_item(own, i) != NULL && j < paths.count; j++)
      if (file_is_same(
              record_locate(fit->record, record.text, json_object_get_string(json_item(own, i)))
                  .text,
              paths.items[j]))
        return true;
  return false;
}

/* A fit holds no rows out. */
static void warn_of_own_rows(const SavedFit *fit, Job *job, const Flags *flags) {
  Names paths = flags_values(flags, "data");
  if (paths.count > 0 ? has_own_file(fit, paths) : was_at_sites(fit))
    job_say(job, HANSA_EVENT_NOTE,
            "%s flatter it. `hansa fit --leave-one-out` scores each site with a fit to the others.",
            paths.count > 0 ? "The fit was made on this data, and its own rows"
                            : "The fit was made at sites, and if they are these, its own rows");
}

static bool read_here(SavedFit *fit, Job *job, const Flags *flags, size_t *left_out, Error *error) {
  fit->rows.has_own_strata = true;
  if (!saved_fit_read_rows(fit, job, flags, error)) return false;
  *left_out = fit->frame.row_count - fit->rows.used_count;
  if (fit->rows.used_count > 0) return true;
  error_set(error, HANSA_DATA_ERROR, "no row has every column of the fit");
  return fail_hint(error, "give rows that have the outcome too; `hansa predict` needs none");
}

static bool reach_sites(SavedFit *fit, Query *query, size_t *left_out, Error *error) {
  if (!query_start_request(query)) return false;
  query->request->has_design = query->request->only_scores = true;
  return design_send(query, &fit->design, error) &&
         design_ask_withheld(query, &fit->design, left_out, error);
}

static bool score_each(SavedFit *fit, FitScorer *scorer, json_object *result, Error *error) {
  const Sites *sites = &scorer->query->execution->sites;
  size_t count = sites->count > 0 ? (sites->masks ? 0 : sites->count) : fit->rows.client_count;
  json_object *clients = json_attach(result, "clients", json_object_new_object(), error);
  for (uint32_t i = 0; clients != NULL && i < count; i++) {
    const char *name = sites->count > 0 ? sites->all[i]->name : fit->dataset->client_ids[i];
    if (*name == '\0' || (sites->count > 0 && sites->all[i]->is_out)) continue;
    if (!fit_scorer_score(scorer, fit->result, &i,
                          json_attach(clients, name, json_object_new_object(), error), error))
      return false;
  }
  return clients != NULL;
}

bool evaluation_of_fit(SavedFit *fit, Job *job, Execution *execution, const Flags *given,
                       json_object *result, Error *error) {
  Flags flags = {.request = job_parts};
  ScoringRequest request = {0};
  Query query;
  FitScorer scorer = {&query, &fit->design, .rows = &fit->rows};
  size_t left_out = 0;
  bool ok =
      query_open(&query, job, execution, &flags, error) && choose_flags(fit, given, &flags, error);
  flags_parse(&flags, &request);
  ok = ok &&
       (execution_has_sites(execution) ? reach_sites(fit, &query, &left_out, error)
                                       : read_here(fit, job, given, &left_out, error)) &&
       fit_scorer_start(&scorer, &request.fit) &&
       fit_scorer_score(&scorer, fit->result, NULL, result, error) &&
       (!json_object_object_get_ex(result, "calibration", NULL) ||
        json_attach_text(result, "event", json_member_text(fit->result, "outcome"), error)) &&
       score_each(fit, &scorer, result, error) && withheld_attach(query.withheld, result, error) &&
       remarks_attach(&scorer.remarks, query.min_rows, result, error);
  if (ok) warn_of_own_rows(fit, job, given);
  if (ok && left_out > 0)
    job_say(job, HANSA_EVENT_NOTE, "%zu rows are not scored, as they lack a value%s.", left_out,
            query.withheld != NULL ? " or a site withheld them" : "");
  fit_scorer_destroy(&scorer);
  query_close(&query);
  flags_destroy(&flags);
  return ok;
}
