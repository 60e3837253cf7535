/* Finishes a design: orders each factor's levels, finds the event, and lists the coefficients. */
#include <stdlib.h>
#include <string.h>

#include "data/cells/spellings.h"
#include "data/cells/unicode.h"
#include "data/formula/design.h"

/* ---- Levels ---- */

static int in_order(const void *first, const void *second) {
  const char *a = *(const char *const *)first, *b = *(const char *const *)second;
  double x = 0, y = 0;
  bool is_number = number_parse(a, &x, &(DecimalMark){0});
  if (is_number != number_parse(b, &y, &(DecimalMark){0})) return is_number ? -1 : 1;
  return is_number && x != y ? (x > y) - (x < y) : strcmp(a, b);
}

static bool is_named(const Covariate *covariate, const char *name) {
  return covariate->is_factor && (unicode_differ_at_most_in_case(covariate->name, name) ||
                                  (covariate->value->kind == FORM_NAME &&
                                   unicode_differ_at_most_in_case(covariate->value->text, name)));
}

static bool put_first(Design *design, Covariate *factor, const char *level, bool is_needed,
                      Error *error) {
  Levels typed = {.arena = &design->arena};
  const char *unknown, **levels = (const char **)factor->levels.items;
  const uint32_t *place =
      levels_add(&typed, level, strlen(level), &(uint32_t){0}, error)
          ? levels_match(&typed, factor->levels, MATCH_SPELLINGS, &unknown, &design->arena, error)
          : NULL;
  levels_destroy(&typed);
  if (place == NULL) return false;
  if (*place == NO_LEVEL && !is_needed) return true;
  if (*place == NO_LEVEL) {
    error_set(error, HANSA_DATA_ERROR, "--reference: no row that is used has '%.200s' in '%.200s'",
              level, factor->name);
    return fail_hint(error, "its levels are %s", list_names(levels, factor->levels.count).text);
  }
  const char *chosen = levels[*place];
  memmove((void *)(levels + 1), (const void *)levels, *place * sizeof *levels);
  levels[0] = chosen;
  return true;
}

/* COLUMN=LEVEL. A name may hold an equals sign, so each is tried as the end of the name. With
 * NULL for `is_of_outcome`, it is only an order, which passes over the outcome and what is not
 * there. */
static bool take_reference(Design *design, const char *typed, bool *is_of_outcome, Error *error) {
  char *name = arena_copy_text(&design->arena, typed, strlen(typed), error);
  if (name == NULL) return false;
  for (char *equals = strchr(name, '='); equals != NULL; equals = strchr(equals + 1, '=')) {
    bool is_found = false;
    char *end = equals;
    while (end > name && end[-1] == ' ') end--;
    char held = *end;
    *end = '\0';
    for (size_t i = 0; i < design->covariates.count; i++) {
      Covariate *each = design->covariates.items[i];
      if (!is_named(each, name) || (is_of_outcome == NULL && each == design->outcome)) continue;
      if (!put_first(design, each, equals + 1 + strspn(equals + 1, " "), is_of_outcome != NULL,
                     error))
        return false;
      is_found = true;
      if (is_of_outcome != NULL && each == design->outcome) *is_of_outcome = true;
    }
    if (is_found) return true;
    *end = held;
  }
  if (is_of_outcome == NULL) return true;
  error_set(error, HANSA_USAGE_ERROR, "--reference '%.200s' names no factor of the formula", typed);
  return fail_hint(error, "give COLUMN=LEVEL, as in arm=placebo; for a column of numbers, write "
                          "factor(COLUMN) in the formula");
}

/* ---- The event ---- */

static bool refuse_event(const Design *design, const char *has, Error *error) {
  const Covariate *outcome = design->outcome;
  error_set(error, HANSA_DATA_ERROR, "'%.200s' has %s, so it does not say which rows are events",
            outcome->name, has);
  error_locate(error, outcome->form->span);
  return fail_hint(
      error,
      "write a test in its place, as in %s; an event is 1 of 0 and 1, 2 of 1 and 2, true or yes",
      outcome->is_factor ? "status == \"dead\"" : "status > 0");
}

/* Of two words that mean neither yes nor no, R takes the second as a binomial's event. A status
 * such as "censored" or "dead" is too easily taken the wrong way round for that. */
static bool find_event_level(Design *design, bool has_reference, Error *error) {
  Names levels = design->outcome->levels;
  if (levels.count == 0) return true;
  int first = spelling_truth(levels.items[0]),
      second = levels.count > 1 ? spelling_truth(levels.items[1]) : 0;
  design->event = has_reference || first <= second;
  bool is_clear =
      has_reference || first != second || (first == 0 && design->outcome_kind == OUTCOME_EVENT);
  return (levels.count <= 2 && is_clear) ||
         refuse_event(design, list_names(levels.items, levels.count).text, error);
}

static bool find_event(Design *design, bool has_reference, Error *error) {
  unsigned values = design->outcome_values;
  design->event = NAN;
  if (design->outcome == NULL || design->outcome_kind == OUTCOME_NUMBER ||
      design->non_events != NULL)
    return true;
  if (design->outcome->is_factor) return find_event_level(design, has_reference, error);
  if (values & HAS_OTHER)
    return design->outcome_kind == OUTCOME_EVENT ||
           refuse_event(design, "numbers other than 0, 1 and 2", error);
  design->event = values & HAS_TWO ? 2 : 1;
  return !(values & HAS_TWO && values & HAS_ZERO) || refuse_event(design, "both 0 and 2", error);
}

char *design_name_outcome(const Design *design, Error *error) {
  const Covariate *outcome = design->outcome;
  Text text = {0};
  text_add(&text, "%s", outcome->name);
  if (outcome->is_factor && design->event < (double)outcome->levels.count)
    text_add(&text, " = %s", outcome->levels.items[(size_t)design->event]);
  else if (!outcome->is_factor && !isnan(design->event) && outcome->form->kind == FORM_NAME)
    text_add(&text, " = %g", design->event);
  return text_finish(&text, error);
}

/* ---- Coefficients ---- */

static bool holds_all_but(const ModelTerm *holder, const ModelTerm *term, size_t skipped) {
  for (size_t i = 0; i < term->count; i++) {
    size_t j = 0;
    while (j < holder->count && holder->parts[j] != term->parts[i]) j++;
    if (i != skipped && j == holder->count) return false;
  }
  return true;
}

/* A factor does without its reference level where the term without it is in the model already. */
static bool has_margin(const Design *design, const ModelTerm *term, size_t part) {
  for (const ModelTerm *earlier = design->terms.items; term->count > 1 && earlier < term; earlier++)
    if (holds_all_but(earlier, term, part)) return true;
  return term->count == 1;
}

static bool add_coefficient(Design *design, Coefficient coefficient, Error *error) {
  if (design->coefficients.count == MAX_COEFFICIENTS) {
    error_set(error, HANSA_LIMIT_ERROR,
              "with the levels of '%.200s', the model passes the limit of %d coefficients",
              coefficient.term->parts[0]->name, MAX_COEFFICIENTS);
    return fail_hint(error, "leave out ids and other columns that have many levels");
  }
  Text name = {0};
  for (size_t i = 0; i < coefficient.term->count; i++) {
    const Covariate *part = coefficient.term->parts[i];
    text_add(&name, "%s%s", i > 0 ? ":" : "", part->name);
    if (part->is_factor) text_add(&name, "[%s]", part->levels.items[coefficient.levels[i]]);
  }
  if (coefficient.term->count == 0) text_add(&name, "(Intercept)");
  return (coefficient.name = arena_take(&design->arena, text_finish(&name, error), error)) !=
             NULL &&
         list_push(&design->coefficients, coefficient, error);
}

/* With no intercept, the first factor keeps its reference level in place of one. */
static bool add_term(Design *design, const ModelTerm *term, bool *lacks_intercept, Error *error) {
  Coefficient first = {.term = term};
  for (size_t i = 0; i < term->count; i++) {
    const Covariate *part = term->parts[i];
    if (!part->is_factor) continue;
    first.levels[i] = has_margin(design, term, i) && !*lacks_intercept;
    *lacks_intercept = false;
    if (first.levels[i] < part->levels.count) continue;
    error_set(error, HANSA_DATA_ERROR, "'%.200s' has only one level in the rows that are used",
              part->name);
    error_locate(error, part->form->span);
    return fail_hint(error, "leave it out of the formula");
  }
  for (Coefficient next = first;;) {
    if (!add_coefficient(design, next, error)) return false;
    size_t i = 0;
    while (i < term->count &&
           (!term->parts[i]->is_factor || ++next.levels[i] == term->parts[i]->levels.count))
      next.levels[i] = first.levels[i], i++;
    if (i == term->count) return true;
  }
}

bool design_list_coefficients(Design *design, Error *error) {
  static const ModelTerm intercept;
  bool lacks_intercept = !design->has_intercept && design->outcome_kind != OUTCOME_SURVIVAL;
  if (design->has_intercept && !add_term(design, &intercept, &lacks_intercept, error)) return false;
  for (size_t i = 0; i < design->terms.count; i++)
    if (!add_term(design, &design->terms.items[i], &lacks_intercept, error)) return false;
  design->stratum_count = 1;
  for (size_t i = 0; i < design->strata.count; i++)
    if ((design->stratum_count *= design->strata.items[i]->levels.count) > MAX_STRATA)
      return fail(error, HANSA_LIMIT_ERROR,
                  "the strata's levels have more than the limit of %d combinations", MAX_STRATA);
  return true;
}

bool design_finish(Design *design, Names references, Error *error) {
  for (size_t i = 0; i < design->covariates.count; i++) {
    Names *levels = &design->covariates.items[i]->levels;
    if (!design->covariates.items[i]->is_factor) continue;
    void *sorted = arena_copy(&design->arena, (const void *)levels->items, levels->count,
                              sizeof(char *), error);
    if ((levels->items = sorted) == NULL) return false;
    qsort(sorted, levels->count, sizeof(char *), in_order);
  }
  for (size_t i = design->order.count; i-- > 0;)
    if (!take_reference(design, design->order.items[i], NULL, error)) return false;
  bool has_reference = false;
  for (size_t i = 0; i < references.count; i++)
    if (!take_reference(design, references.items[i], &has_reference, error)) return false;
  return find_event(design, has_reference, error) && design_list_coefficients(design, error);
}
