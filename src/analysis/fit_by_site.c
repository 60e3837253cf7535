#include "analysis/fit_by_site.h"

#include <string.h>

#include "analysis/fit_result.h"

static const char does_not_vary[] = "it does not vary among the rows that are compared";
static const char is_confounded[] =
    "it cannot be told apart from other terms, as when no row has the reference level";
static const char runs_away[] =
    "some rows have no events, or only events, so it has no finite estimate (separation)";

bool fit_by_site_check(const FitRequest *request, Error *error) {
  if (!request->fit.is_by_site) return true;
  if (request->privacy.secure_aggregation) {
    error_set(error, HANSA_USAGE_ERROR,
              "--by-site shows each site's own estimate, which --secure-aggregation hides");
    return fail_hint(error, "leave out one of the two; to measure how much sites differ under "
                            "masks, add (1 | site) to a glm's formula");
  }
  if (request->fit.ridge == 0 && request->fit.lasso == 0) return true;
  error_set(error, HANSA_USAGE_ERROR,
            "--by-site weighs the sites by their standard errors, and a penalised fit has none");
  return fail_hint(error, "leave out --by-site, or else --ridge and --lasso");
}

/* ---- One site ---- */

typedef struct {
  Fit *fit;
  size_t terms;
  bool *uses;                /* for each coefficient, at the site in hand */
  const char **reasons;      /* likewise: why it has no estimate, or NULL */
  Value *estimates, *errors; /* a row for each site */
} Survey;

/* Leaves out the terms that follow from others. The rest span the same model, but those that they
 * followed from now mean something else. False if that is not the estimate's problem. */
static bool drop_aliased(Survey *survey, const Estimate *estimate) {
  bool has_aliased = false, has_partners = false, has_any_left = false;
  for (size_t i = 0; i < survey->terms; i++) {
    double blame = json_number(json_item(estimate->blamed, i));
    has_aliased |= blame == BLAME_ALIASED;
    has_partners |= blame == BLAME_PARTNER && !(i == 0 && survey->fit->design.has_intercept);
    has_any_left |= survey->uses[i] && blame != BLAME_ALIASED;
  }
  for (size_t i = 0; has_aliased && i < survey->terms; i++) {
    double blame = json_number(json_item(estimate->blamed, i));
    survey->uses[i] &= blame != BLAME_ALIASED;
    if (blame != 0)
      survey->reasons[i] = blame == BLAME_ALIASED && !has_partners ? does_not_vary : is_confounded;
  }
  return has_aliased && has_any_left;
}

static bool estimate_alone(Survey *survey, uint32_t client, Estimate *estimate, Error *error) {
  for (size_t i = 0; i < survey->terms; i++) survey->uses[i] = true, survey->reasons[i] = NULL;
  FitPart part = {&client, 1, survey->uses, .outlasts_separation = true};
  while (fit_estimate(survey->fit, part, estimate, error)) {
    if (estimate->result != NULL || !drop_aliased(survey, estimate)) return true;
    estimate_destroy(estimate);
    *estimate = (Estimate){0};
  }
  return false;
}

static bool withdraw(json_object *coefficient, const char *reason, Error *error) {
  for (const struct lh_entry *each = json_first_member(coefficient); each; each = each->next)
    if (strcmp(lh_entry_k(each), "term") != 0 &&
        !json_attach_number(coefficient, lh_entry_k(each), NAN, error))
      return false;
  return json_attach_text(coefficient, "problem", reason, error);
}

static bool attach_estimate(Survey *survey, size_t client, const Estimate *estimate,
                            json_object *site, Error *error) {
  json_object *summary = json_object_object_get(estimate->result, "summary");
  if (json_attach(site, "rows", json_object_get(json_object_object_get(summary, "rows")), error) ==
          NULL ||
      !fit_attach_coefficients(survey->fit, estimate, site, error))
    return false;
  for (size_t i = 0, at = client * survey->terms; i < survey->terms; i++, at++) {
    json_object *each = json_item(json_object_object_get(site, "coefficients"), i);
    const char *reason = survey->reasons[i];
    if (reason == NULL && isnan(json_member_number(each, "estimate"))) reason = runs_away;
    if (reason != NULL && !withdraw(each, reason, error)) return false;
    ((double *)survey->estimates->data)[at] = json_member_number(each, "estimate");
    ((double *)survey->errors->data)[at] = json_member_number(each, "std_error");
  }
  return true;
}

static bool has_any_estimate(const Survey *survey, const Estimate *estimate) {
  json_object *found =
      json_object_object_get(json_object_object_get(estimate->result, "coefficients"), "estimate");
  for (size_t i = 0; i < json_count(found); i++)
    if (!isnan(json_number(json_item(found, i))) && survey->uses[i]) return true;
  return false;
}

static bool add_site(Survey *survey, size_t client, json_object *sites, Error *error) {
  json_object *site = json_attach(sites, NULL, json_object_new_object(), error);
  Estimate estimate = {0};
  bool ok = json_attach_text(site, "site", fit_name_client(survey->fit, client), error) &&
            estimate_alone(survey, (uint32_t)client, &estimate, error) &&
            (has_any_estimate(survey, &estimate)
                 ? attach_estimate(survey, client, &estimate, site, error)
                 : json_attach_text(site, "problem", estimate.problem.message, error));
  estimate_destroy(&estimate);
  return ok;
}

/* ---- All of them ---- */

/* Takes one term's numbers from a struct of vectors, which may hold more such structs. */
static bool attach_column(json_object *vectors, size_t term, json_object *entry, Error *error) {
  for (const struct lh_entry *each = json_first_member(vectors); each; each = each->next) {
    json_object *own = lh_entry_v(each);
    const char *key = lh_entry_k(each);
    if (!(json_object_is_type(own, json_type_object)
              ? attach_column(own, term, json_attach(entry, key, json_object_new_object(), error),
                              error)
              : json_attach(entry, key, json_object_get(json_item(own, term)), error) != NULL))
      return false;
  }
  return true;
}

static bool add_meta_analysis(const Survey *survey, json_object *result, Error *error) {
  Fit *fit = survey->fit;
  Shape shape = value_shape(survey->estimates);
  const Type *matrix = type_tensor(fit->query.job->types, &shape, error);
  const Node *lambda =
      matrix != NULL ? statistic_trace(&fit->query.compilation, "meta_analysis", "combine",
                                       fit->program.asked, (const Type *[]){matrix, matrix}, 2)
                     : NULL;
  if (lambda == NULL) return false;
  Value *both = value_tuple(error, value_retain(survey->estimates), value_retain(survey->errors));
  Value *found = both != NULL ? query_call(&fit->query, lambda, both, error) : NULL;
  json_object *vectors = found != NULL ? value_to_json(found, lambda->type->result, error) : NULL;
  json_object *list =
      vectors != NULL ? json_attach(result, "meta_analysis", json_object_new_array(), error) : NULL;
  bool ok = list != NULL;
  for (size_t i = 0; ok && i < survey->terms; i++) {
    json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
    ok = json_attach_text(entry, "term", fit->design.coefficients.items[i].name, error) &&
         attach_column(vectors, i, entry, error);
  }
  json_object_put(vectors);
  value_release(found);
  return ok;
}

static Value *make_unknown(size_t sites, size_t terms, Error *error) {
  Value *matrix = value_tensor(&(Shape){DTYPE_FLOAT64, 2, {(int64_t)sites, (int64_t)terms}}, error);
  for (size_t i = 0; matrix != NULL && i < matrix->count; i++) ((double *)matrix->data)[i] = NAN;
  return matrix;
}

static bool survey_sites(Fit *fit, json_object *result, Error *error) {
  size_t count = fit_count_clients(fit), terms = fit->design.coefficients.count;
  Arena arena = {0};
  Survey survey = {fit,
                   terms,
                   .uses = arena_allocate(&arena, terms, sizeof(bool), error),
                   .reasons = arena_allocate(&arena, terms, sizeof(const char *), error),
                   .estimates = make_unknown(count, terms, error),
                   .errors = make_unknown(count, terms, error)};
  json_object *sites = json_attach(result, "sites", json_object_new_array(), error);
  bool ok = survey.uses != NULL && survey.reasons != NULL && survey.estimates != NULL &&
            survey.errors != NULL && sites != NULL;
  for (size_t client = 0; ok && client < count; client++)
    ok = add_site(&survey, client, sites, error);
  ok = ok && add_meta_analysis(&survey, result, error);
  value_release(survey.estimates);
  value_release(survey.errors);
  arena_destroy(&arena);
  return ok;
}

static bool extend_method(const Fit *fit, json_object *result, Error *error) {
  Text text = {0};
  text_add(&text,
           "%s The model was also fitted to each site's rows alone%s. Those estimates were "
           "combined by inverse-variance meta-analysis, with a fixed effect and with random "
           "effects, whose variance was estimated by the method of DerSimonian and Laird.",
           json_member_text(result, "method"),
           fit->design.client != NULL                           ? ", with no random intercept"
           : strcmp(fit->request->fit.errors, "clustered") == 0 ? ", with robust errors"
                                                                : "");
  return json_attach_built(result, "method", &text, error);
}

static bool rebuild(Fit *fit, const FitRequest *request) {
  fit->request = request;
  fit_program_destroy(&fit->program);
  fit->program = (FitProgram){0};
  return fit_program_build(&fit->program, &fit->query.compilation, &request->fit, &fit->design,
                           fit->query.min_rows > 0);
}

bool fit_by_site(Fit *fit, json_object *result, Error *error) {
  if (fit_count_clients(fit) < 2) {
    error_set(error, HANSA_USAGE_ERROR, "--by-site needs at least two sites, and there is one");
    return fail_hint(error, "name the column that says whose each row is with --client-column, or "
                            "give a file for each site");
  }
  const FitRequest *whole = fit->request;
  FitRequest alone = *whole;
  bool differs = fit_options_for_one_client(&alone.fit, &fit->design);
  bool ok = (!differs || rebuild(fit, &alone)) && survey_sites(fit, result, error) &&
            (!differs || rebuild(fit, whole));
  fit->request = whole;
  return ok && extend_method(fit, result, error);
}
