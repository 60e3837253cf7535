#include "analysis/fit_test.h"

#include <string.h>

#include "analysis/fit_result.h"
#include "data/formula/expression.h"

static const Covariate *find_twin(const Covariates *all, const Covariate *covariate) {
  for (size_t i = 0; i < all->count; i++)
    if (expressions_equal(all->items[i]->form, covariate->form)) return all->items[i];
  return NULL;
}

static bool are_twins(const Covariate *first, const Covariate *second) {
  return first == NULL || second == NULL ? first == second
                                         : expressions_equal(first->form, second->form);
}

static bool are_all_twins(const Covariates *first, const Covariates *second) {
  for (size_t i = 0; i < first->count; i++)
    if (find_twin(second, first->items[i]) == NULL) return false;
  return first->count == second->count;
}

/* The same product, whatever the order of its parts. */
static bool are_same_column(const Coefficient *first, const Coefficient *second) {
  size_t shared = 0;
  for (size_t i = 0; i < first->term->count; i++)
    for (size_t j = 0; j < second->term->count; j++)
      shared += first->levels[i] == second->levels[j] &&
                are_twins(first->term->parts[i], second->term->parts[j]);
  return shared == first->term->count && shared == second->term->count;
}

static bool refuse(const Form *form, Error *error) {
  return form_fail(form, "give --against the same formula, less the terms that are to be tested",
                   error, "the smaller model must be a part of the larger one");
}

static bool expand_smaller(const Design *whole, const char *formula, Design *smaller,
                           Error *error) {
  if (!design_start(smaller, "against", formula,
                    whole->weights != NULL ? whole->weights->name : NULL, whole->outcome_kind,
                    error))
    return false;
  for (size_t i = 0, column; i < smaller->asks.count; i++) {
    if (!columns_find(whole->columns, whole->column_count, smaller->asks.items[i].name, &column,
                      error))
      return false;
    if (column == NO_COLUMN && smaller->asks.items[i].kind != ASK_NOTHING)
      return refuse(smaller->asked_at.items[i], error);
  }
  if (!design_expand(smaller, whole->columns, whole->column_count, error)) return false;
  for (size_t i = 0; i < smaller->covariates.count; i++) {
    Covariate *own = smaller->covariates.items[i];
    const Covariate *twin = find_twin(&whole->covariates, own);
    if (twin == NULL) return refuse(own->form, error);
    own->levels = twin->levels;
  }
  if (!expressions_equal(smaller->formula.outcome, whole->formula.outcome))
    return refuse(smaller->formula.outcome, error);
  if (!are_twins(smaller->client, whole->client) ||
      !are_all_twins(&smaller->offsets, &whole->offsets) ||
      !are_all_twins(&smaller->strata, &whole->strata))
    return form_fail(smaller->formula.terms, "write them in both formulas", error,
                     "the two models must have the same offsets, strata and random intercept");
  return design_list_coefficients(smaller, error);
}

static bool mark_uses(const Design *whole, const Design *smaller, bool *uses, Error *error) {
  for (size_t i = 0; i < smaller->coefficients.count; i++) {
    const Coefficient *own = &smaller->coefficients.items[i];
    size_t place = 0;
    while (place < whole->coefficients.count &&
           !are_same_column(own, &whole->coefficients.items[place]))
      place++;
    if (place == whole->coefficients.count)
      return refuse(own->term->count > 0 ? own->term->parts[0]->form : smaller->formula.terms,
                    error);
    uses[place] = true;
  }
  return smaller->coefficients.count < whole->coefficients.count ||
         form_fail(smaller->formula.terms, "leave out the terms that are to be tested", error,
                   "the two models are the same");
}

static bool attach_test(Fit *fit, const Estimate *whole, const Estimate *smaller,
                        json_object *result, Error *error) {
  json_object *asked = json_object_new_object();
  json_attach(asked, "larger", json_object_get(json_object_object_get(whole->result, "summary")),
              error);
  json_attach(asked, "smaller", json_object_get(json_object_object_get(smaller->result, "summary")),
              error);
  json_object *test = query_compute(&fit->query, "inference", "likelihood_ratio", asked, error);
  return test != NULL && json_attach_text(json_attach(result, "likelihood_ratio", test, error),
                                          "against", fit->request->fit.against, error);
}

bool fit_test_against(Fit *fit, const Estimate *whole, json_object *result, Error *error) {
  Design design = {0};
  Estimate smaller = {0};
  bool *uses = arena_allocate(&design.arena, fit->design.coefficients.count, sizeof *uses, error);
  bool ok = uses != NULL &&
            expand_smaller(&fit->design, fit->request->fit.against, &design, error) &&
            mark_uses(&fit->design, &design, uses, error) &&
            fit_estimate(fit, (FitPart){.uses = uses}, &smaller, error);
  if (ok && smaller.result == NULL)
    *error = smaller.problem, ok = fail_note(error, "in the model of --against");
  ok = ok && attach_test(fit, whole, &smaller, result, error) &&
       (strcmp(fit->request->fit.errors, "model") == 0 ||
        fit_add_note(result, error,
                     "The likelihood-ratio test trusts the model, and makes none of the allowance "
                     "that the %s errors do.",
                     fit->request->fit.errors));
  estimate_destroy(&smaller);
  design_destroy(&design);
  return ok;
}
