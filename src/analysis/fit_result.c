#include "analysis/fit_result.h"

#include <stdio.h>
#include <string.h>

#include "analysis/fit_by_site.h"
#include "analysis/fit_leave_one_out.h"
#include "analysis/fit_test.h"
#include "coordinator/withheld.h"
#include "data/cells/spellings.h"

static json_object *notes_of(json_object *result, Error *error) {
  json_object *notes = json_object_object_get(result, "notes");
  return notes != NULL ? notes : json_attach(result, "notes", json_object_new_array(), error);
}

bool fit_add_note(json_object *result, Error *error, const char *format, ...) {
  char sentence[1000];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(sentence, sizeof sentence, format, arguments);
  va_end(arguments);
  return json_attach_text(notes_of(result, error), NULL, sentence, error);
}

static bool attach_members(json_object *parent, json_object *members, Error *error) {
  for (const struct lh_entry *each = json_first_member(members); each != NULL; each = each->next)
    if (json_attach(parent, lh_entry_k(each), json_object_get(lh_entry_v(each)), error) == NULL)
      return false;
  return true;
}

bool fit_attach_items(json_object *entry, json_object *vectors, size_t place, Error *error) {
  for (const struct lh_entry *each = json_first_member(vectors); each != NULL; each = each->next)
    if (json_attach(entry, lh_entry_k(each), json_object_get(json_item(lh_entry_v(each), place)),
                    error) == NULL)
      return false;
  return true;
}

bool fit_attach_coefficients(const Fit *fit, const Estimate *estimate, json_object *parent,
                             Error *error) {
  json_object *vectors = json_object_object_get(estimate->result, "coefficients"),
              *list = json_attach(parent, "coefficients", json_object_new_array(), error);
  for (size_t i = 0; i < fit->design.coefficients.count; i++) {
    json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
    if (!json_attach_text(entry, "term", fit->design.coefficients.items[i].name, error) ||
        !fit_attach_items(entry, vectors, i, error))
      return false;
  }
  return true;
}

/* The statistic gives a number for each term of the formula, and then one for them all. */
static bool attach_proportional_hazards(const Design *design, const Estimate *estimate,
                                        json_object *result, Error *error) {
  json_object *vectors = json_object_object_get(estimate->result, "proportional_hazards");
  if (vectors == NULL) return true;
  json_object *list = json_attach(result, "proportional_hazards", json_object_new_array(), error);
  for (size_t i = 0; i <= design->terms.count; i++) {
    json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
    Text name = {0};
    if (i == design->terms.count) text_add(&name, "(all)");
    for (size_t j = 0; i < design->terms.count && j < design->terms.items[i].count; j++)
      text_add(&name, "%s%s", j > 0 ? ":" : "", design->terms.items[i].parts[j]->name);
    if (!json_attach_built(entry, "term", &name, error) ||
        !fit_attach_items(entry, vectors, i, error))
      return false;
  }
  return true;
}

static bool attach_references(const Design *design, json_object *result, Error *error) {
  json_object *references = json_attach(result, "references", json_object_new_object(), error);
  for (const ModelTerm *term = design->terms.items;
       term < design->terms.items + design->terms.count; term++) {
    const Coefficient *first = design->coefficients.items;
    while (first->term != term) first++;
    for (size_t i = 0; i < term->count; i++)
      if (term->parts[i]->is_factor && first->levels[i] > 0 &&
          !json_attach_text(references, term->parts[i]->name, term->parts[i]->levels.items[0],
                            error))
        return false;
  }
  return references != NULL;
}

static bool sign_method(json_object *result, Error *error) {
  Text text = {0};
  text_add(&text, "%s The fit was made with Hansa " HANSA_VERSION ".",
           json_member_text(result, "method"));
  return json_attach_built(result, "method", &text, error);
}

static bool attach_method(const Fit *fit, json_object *result, Error *error) {
  const Query *query = &fit->query;
  double clients = json_member_number(result, "clients");
  Text text = {0};
  statistic_add_words(json_object_object_get(fit->program.about, "method"), &text);
  text_add(&text, " The formula was %s. The analysis used %.0f rows", design_formula(&fit->design),
           json_member_number(result, "rows"));
  if (clients > 1) text_add(&text, " from %.0f sites", clients);
  if (fit->left_out > 0)
    text_add(&text, ", and left out %zu that had a missing value%s%s", fit->left_out,
             fit->rows.weight != NULL || fit->design.weights != NULL ? " or no weight" : "",
             query->withheld != NULL ? " or that a site withheld" : "");
  text_add(&text, ".");
  if (query->request != NULL)
    text_add(&text, " The rows stayed at their sites, which gave only sums%s.",
             fit->request->privacy.secure_aggregation ? ", under secure aggregation" : "");

  return json_attach_built(result, "method", &text, error);
}

/* The module lists its notes, and its result says which apply. */
static bool attach_notes(const Fit *fit, const Estimate *estimate, json_object *result,
                         Error *error) {
  json_object *notes = json_object_object_get(fit->program.about, "notes"),
              *apply = json_object_object_get(estimate->result, "notes");
  for (const struct lh_entry *each = json_first_member(apply); each != NULL; each = each->next) {
    if (!json_object_get_boolean(lh_entry_v(each))) continue;
    Text text = {0};
    statistic_add_words(json_object_object_get(notes, lh_entry_k(each)), &text);
    if (!json_attach_built(notes_of(result, error), NULL, &text, error)) return false;
  }
  return true;
}

/* Of "case" and "control", the second in sorted order is seldom the one that was meant. */
static bool note_event(const Fit *fit, json_object *result, Error *error) {
  const Covariate *outcome = fit->design.outcome;
  Names levels = outcome->levels;
  return !outcome->is_factor || outcome->form->kind != FORM_NAME || levels.count != 2 ||
         spelling_truth(levels.items[0]) != 0 || spelling_truth(levels.items[1]) != 0 ||
         fit_add_note(result, error,
                      "The event is '%.100s', against '%.100s'. --reference '%.100s=%.100s' turns "
                      "that round.",
                      levels.items[1], levels.items[0], outcome->name, levels.items[1]);
}

static bool attach_estimate(const Fit *fit, const Estimate *estimate, json_object *result,
                            Error *error) {
  const FitOptions *options = &fit->request->fit;
  char *outcome = design_name_outcome(&fit->design, error);
  bool ok =
      outcome != NULL && json_attach_text(result, "model", fit->program.module, error) &&
      attach_members(result, json_object_object_get(fit->program.about, "facts"), error) &&
      json_attach_text(result, "formula", options->formula, error) &&
      json_attach_text(result, "outcome", outcome, error) &&
      json_attach_text(result, "errors", options->errors, error) &&
      (options->weights == NULL || json_attach_text(result, "weights", options->weights, error)) &&
      json_attach_number(result, "level", options->level, error) &&
      json_attach(result, "missing_rows", json_object_new_int64((int64_t)fit->left_out), error) !=
          NULL &&
      attach_members(result, json_object_object_get(estimate->result, "summary"), error) &&
      fit_attach_coefficients(fit, estimate, result, error) &&
      attach_proportional_hazards(&fit->design, estimate, result, error) &&
      attach_references(&fit->design, result, error) && attach_method(fit, result, error) &&
      attach_notes(fit, estimate, result, error) && note_event(fit, result, error);
  memory_free(outcome);
  return ok;
}

bool fit_gather(Fit *fit, json_object *result, json_object *model, Error *error) {
  Estimate estimate = {0};
  bool leaves_out = fit->request->fit.leaves_one_out,
       ok = (!leaves_out || fit_check_leaving_out(fit, error)) &&
            fit_estimate(fit, (FitPart){0}, &estimate, error);
  if (ok && estimate.result == NULL) *error = estimate.problem, ok = false;
  ok = ok && attach_estimate(fit, &estimate, result, error) &&
       (fit->request->fit.against == NULL || fit_test_against(fit, &estimate, result, error)) &&
       (!fit->request->fit.is_by_site || fit_by_site(fit, result, error)) &&
       withheld_attach(fit->query.withheld, result, error) &&
       (!leaves_out || fit_leave_each_out(fit, result, error)) && sign_method(result, error) &&
       design_write(&fit->design, json_attach(model, "design", json_object_new_object(), error),
                    error) &&
       attach_members(model, json_object_object_get(estimate.result, "model"), error);
  estimate_destroy(&estimate);
  return ok;
}
