#include "analysis/survival.h"

#include <string.h>

#include "analysis/fit_result.h"
#include "coordinator/agreement_design.h"
#include "coordinator/withheld.h"

static void add_group_name(const Design *design, size_t stratum, Text *name) {
  size_t combinations = design->stratum_count;
  text_add(name, "%s", "");
  for (size_t i = 0; i < design->strata.count; i++) {
    Names levels = design->strata.items[i]->levels;
    combinations /= levels.count;
    text_add(name, "%s%s", i > 0 ? "/" : "", levels.items[stratum / combinations % levels.count]);
  }
}

/* Gives the list for the group's lines. */
static json_object *start_group(const Design *design, json_object *found, size_t stratum,
                                json_object *answer, Error *error) {
  json_object *summary = json_attach(json_object_object_get(answer, "medians"), NULL,
                                     json_object_new_object(), error),
              *curves = json_object_object_get(answer, "result");
  Text text = {0};
  add_group_name(design, stratum, &text);
  /* "a/b" and "c" would otherwise share a name with "a" and "b/c". */
  while (design->strata.count > 0 && !text.failed &&
         json_object_object_get(curves, text.items) != NULL)
    text_add(&text, "'");
  char *name = text_finish(&text, error);
  bool is_grouped = design->strata.count > 0,
       ok = name != NULL && (!is_grouped || json_attach_text(summary, "group", name, error)) &&
            fit_attach_items(summary, json_object_object_get(found, "medians"), stratum, error) &&
            (json_member_number(summary, "events") > 0 ||
             fit_add_note(answer, error,
                          "The group '%.200s' has no events, so its interval says nothing. Join it "
                          "to another with --map, or follow it for longer.",
                          name));
  if (ok && is_grouped) curves = json_attach(curves, name, json_object_new_array(), error);
  memory_free(name);
  return ok ? curves : NULL;
}

static bool attach_curves(const Design *design, json_object *found, json_object *answer,
                          Error *error) {
  json_object *groups = json_object_object_get(found, "groups"),
              *lines = json_object_object_get(found, "lines"), *curve = NULL;
  if (json_attach(answer, "result",
                  design->strata.count > 0 ? json_object_new_object() : json_object_new_array(),
                  error) == NULL ||
      json_attach(answer, "medians", json_object_new_array(), error) == NULL)
    return false;
  for (size_t i = 0, present = SIZE_MAX; i < json_count(groups); i++) {
    size_t group = (size_t)json_number(json_item(groups, i));
    if (group != present &&
        (curve = start_group(design, found, present = group, answer, error)) == NULL)
      return false;
    if (json_number(json_item(json_object_object_get(found, "shown"), i)) > 0 &&
        !fit_attach_items(json_attach(curve, NULL, json_object_new_object(), error), lines, i,
                          error))
      return false;
  }
  return true;
}

/* In the order of kaplan_meier.hansa's kinds. */
static const struct {
  const char *kind, *method, *note;
} tests[] = {
    {"pooled", " The groups were compared by the log-rank test.", NULL},
    {"stratified",
     " The groups were compared by the log-rank test, stratified by site, on exact times.", NULL},
    {"stratified",
     " The groups were compared by the log-rank test, stratified by site, on exact times and with "
     "the rows that sites left out of the curves for having few events or censorings.",
     "The log-rank test also counts groups that a site left out of the curves, so that their "
     "absence does not bias it. It therefore gives no expected events."},
    {"approximate", " The groups were compared by an approximate log-rank test, on binned times.",
     "The groups seldom share a site, so the log-rank test compares the sites' binned times. Its "
     "p-value is approximate, and it cannot tell a group's effect from its site's."},
    {NULL, "",
     "There is no log-rank test, since the groups seldom share a site, and have too few events "
     "for their binned times to be compared."},
    {NULL, "",
     "There is no log-rank test, since the groups are not all at risk together when there are "
     "events to tell them apart."}};

/* Sets `method` to the sentence that describes the test. */
static bool attach_test(json_object *found, json_object *answer, const char **method,
                        Error *error) {
  json_object *test = json_object_object_get(found, "log_rank");
  if (json_count(json_object_object_get(answer, "medians")) < 2) return true;
  size_t kind =
      json_member_number(test, "degrees") > 0 && !isnan(json_member_number(test, "statistic"))
          ? (size_t)json_member_number(found, "test")
          : COUNT_OF(tests) - 1;
  *method = tests[kind].method;
  return (tests[kind].note == NULL || fit_add_note(answer, error, "%s", tests[kind].note)) &&
         (tests[kind].kind == NULL ||
          (json_attach_text(test, "kind", tests[kind].kind, error) &&
           json_attach(answer, "log_rank", json_object_get(test), error) != NULL));
}

static bool attach_title(const Fit *fit, json_object *answer, Error *error) {
  char *outcome = design_name_outcome(&fit->design, error);
  if (outcome == NULL) return false;
  Text title = {0};
  text_add(&title, "Kaplan-Meier estimate of the time until %s", outcome);
  for (size_t i = 0; i < fit->design.strata.count; i++)
    text_add(&title, "%s%s", i == 0 ? ", by " : " and ", fit->design.strata.items[i]->name);
  memory_free(outcome);
  return json_attach_built(answer, "title", &title, error);
}

static bool attach_method(const Fit *fit, const char *test, json_object *answer, Error *error) {
  const Query *query = &fit->query;
  Text text = {0};
  statistic_add_words(json_object_object_get(fit->program.about, "method"), &text);
  text_add(&text, "%s The analysis used %.0f rows", test, json_member_number(answer, "rows"));
  if (fit->left_out > 0)
    text_add(&text, ", and left out %zu that had a missing value%s", fit->left_out,
             query->min_rows > 0 ? " or that a site withheld" : "");
  text_add(&text, ".");
  if (query->request != NULL)
    text_add(&text, " The rows stayed at their sites, which gave only counts and sums%s.",
             fit->request->privacy.secure_aggregation ? ", under secure aggregation" : "");
  if (query->min_rows > 0)
    text_add(&text,
             " Each site binned its times as far as was needed for every count to be at "
             "least %zu.%s",
             query->min_rows,
             query->has_bands ? " The intervals were widened to allow for that." : "");
  text_add(&text, " The estimate was made with Hansa " HANSA_VERSION ".");
  return json_attach_built(answer, "method", &text, error);
}

static bool attach_count(json_object *answer, const char *key, double count, Error *error) {
  return json_attach(answer, key, json_object_new_int64((int64_t)count), error) != NULL;
}

static bool attach_totals(const Fit *fit, json_object *answer, Error *error) {
  json_object *groups = json_object_object_get(answer, "medians");
  double rows = 0, events = 0;
  for (size_t i = 0; i < json_count(groups); i++) {
    rows += json_member_number(json_item(groups, i), "rows");
    events += json_member_number(json_item(groups, i), "events");
  }
  return attach_count(answer, "rows", rows, error) &&
         attach_count(answer, "events", events, error) &&
         attach_count(answer, "missing_rows", (double)fit->left_out, error);
}

/* The user wrote no formula, so an error does not point into one. */
static bool drop_formula(Error *error) {
  error->position[0] = error->excerpt[0] = '\0';
  if (strchr(error->hint, '~') != NULL) error_set_hint(error, "leave it out of --group-by");
  return false;
}

bool survival_estimate(Fit *fit, const QueryOptions *options, json_object *answer, Error *error) {
  Estimate estimate = {0};
  const char *test = "";
  bool ok = fit_prepare(fit, error) && fit_estimate(fit, (FitPart){0}, &estimate, error);
  if (ok && estimate.result == NULL) {
    *error = estimate.problem;
    ok = fit->query.withheld != NULL && design_refuse_curves(&fit->query, error);
  }
  ok = ok && json_attach_text(answer, "query", options->name, error) &&
       attach_title(fit, answer, error) && json_attach_text(answer, "time", options->time, error) &&
       json_attach_number(answer, "level", fit->request->fit.level, error) &&
       attach_curves(&fit->design, estimate.result, answer, error) &&
       attach_test(estimate.result, answer, &test, error) && attach_totals(fit, answer, error) &&
       attach_method(fit, test, answer, error) &&
       withheld_attach(fit->query.withheld, answer, error);
  estimate_destroy(&estimate);
  return ok || drop_formula(error);
}
