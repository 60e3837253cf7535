#include "analysis/fit_problem.h"

#include <string.h>

#include "programs/statistic.h"

enum { NAMED_TERMS = 8 };

static double sign_at(json_object *blamed, size_t index) {
  return json_number(json_item(blamed, index));
}

/* If all of a factor's coefficients run away together, it is its reference level that does. A model
 * with no intercept tells so only by the direction: the level with no events is the lower. */
static size_t count_for_reference(const Design *design, json_object *blamed, size_t first) {
  const Coefficient *all = design->coefficients.items;
  const ModelTerm *term = all[first].term;
  double sign = sign_at(blamed, first);
  if (term->count != 1 || !term->parts[0]->is_factor || all[first].levels[0] != 1) return 0;
  size_t count = term->parts[0]->levels.count - 1;
  for (size_t i = 0; i < count; i++)
    if (sign_at(blamed, first + i) != sign) return 0;
  return (design->has_intercept ? sign_at(blamed, 0) == -sign : sign > 0 || count > 1) ? count : 0;
}

/* Gives how many it names. */
static size_t add_terms(const Design *design, json_object *blamed, bool runs_away, Text *text) {
  size_t named = 0;
  for (size_t i = design->has_intercept; i < design->coefficients.count; i++) {
    if (sign_at(blamed, i) == 0) continue;
    const Coefficient *coefficient = &design->coefficients.items[i];
    size_t together = runs_away ? count_for_reference(design, blamed, i) : 0;
    if (named++ >= NAMED_TERMS) continue;
    text_add(text, "%s'%.100s", named > 1 ? ", " : "",
             together > 0 ? coefficient->term->parts[0]->name : coefficient->name);
    if (together > 0)
      text_add(text, "[%.100s]", coefficient->term->parts[0]->levels.items[0]), i += together - 1;
    text_add(text, "'");
  }
  if (named > NAMED_TERMS) text_add(text, " and %zu more", named - NAMED_TERMS);
  if (named == 0) text_add(text, "'%s'", design->coefficients.items[0].name);
  return named;
}

static char *fill(const Design *design, json_object *problem, const char *words,
                  json_object *blamed, Error *error) {
  Text text = {0};
  text_add(&text, "%s", "");
  size_t named = 0;
  for (const char *at = words; *at != '\0';) {
    if (strncmp(at, "TERMS", 5) == 0) {
      named = add_terms(design, blamed, json_member_flag(problem, "runs_away"), &text);
      at += 5;
    } else if (strncmp(at, "HAS", 3) == 0) {
      text_add(&text, "%s", named > 1 ? "have" : "has");
      at += 3;
    } else if (strncmp(at, "OUTCOME", 7) == 0) {
      text_add(&text, "'%.100s'", design->outcome->name);
      at += 7;
    } else {
      text_add_bytes(&text, at++, 1);
    }
  }
  return text_finish(&text, error);
}

bool fit_problem_describe(const Design *design, json_object *problem, json_object *blamed,
                          Error *described, Error *error) {
  statistic_fail(problem, HANSA_DATA_ERROR, described);
  char *cause = fill(design, problem, described->message, blamed, error),
       *cure = cause != NULL ? fill(design, problem, described->hint, blamed, error) : NULL;
  if (cure != NULL) {
    error_set(described, HANSA_DATA_ERROR, "%s", cause);
    error_set_hint(described, "%s", cure);
  }
  memory_free(cause);
  memory_free(cure);
  return cure != NULL;
}
