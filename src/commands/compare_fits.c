#include "commands/compare_fits.h"

#include <string.h>

#include "data/formula/nesting.h"
#include "programs/statistic.h"
#include "render/page.h"
#include "runs/record.h"
#include "runs/saved_fit.h"

static double figure(const SavedFit *fit, const char *key) {
  return json_member_number(fit->result, key);
}

static bool share(const SavedFit *first, const SavedFit *second, const char *key) {
  return strcmp(json_member_text(first->result, key), json_member_text(second->result, key)) == 0;
}

/* ---- Which fits can be compared ---- */

/* Sites give no digest of their rows, so this goes by figures that only the rows decide. */
static bool share_rows(const SavedFit *first, const SavedFit *second) {
  double null = figure(first, "null_deviance");
  bool has_same_null = first->design.has_intercept && second->design.has_intercept &&
                       designs_share_offsets(&first->design, &second->design) &&
                       (first->design.offsets.count == 0 || share(first, second, "link"));
  return share(first, second, "events") &&
         !(has_same_null && fabs(null - figure(second, "null_deviance")) > 1e-7 * null);
}

static bool refuse(const SavedFit *first, const SavedFit *second, const char *what, Error *error) {
  return fail(error, HANSA_DATA_ERROR,
              "'%s' and '%s' have different %s, so their likelihoods cannot be compared",
              first->folder, second->folder, what);
}

static bool is_of_counts(const SavedFit *fit) {
  const char *family = json_member_text(fit->result, "family");
  return strcmp(family, "poisson") == 0 || strcmp(family, "negative-binomial") == 0;
}

static bool check_alike(const SavedFit *first, const SavedFit *second, Error *error) {
  const Design *a = &first->design, *b = &second->design;
  if (!share(first, second, "family") && !(is_of_counts(first) && is_of_counts(second)))
    return refuse(first, second, "families", error);
  if (!designs_share_outcome(a, b)) return refuse(first, second, "outcomes", error);
  if (!designs_share_weights(a, b)) return refuse(first, second, "weights", error);
  if (!designs_share_strata(a, b) || !share(first, second, "stratified_by_site"))
    return refuse(first, second, "strata", error);
  if (share(first, second, "rows") && share_rows(first, second)) return true;
  refuse(first, second, "rows", error);
  return fail_hint(error,
                   "they used %.0f and %.0f, and a missing value leaves a row out; `hansa fit "
                   "--against` fits a smaller model to the rows of a larger one",
                   figure(first, "rows"), figure(second, "rows"));
}

static bool check_fits(const SavedFit *fits, size_t count, const SavedFit *any, Error *error) {
  for (const SavedFit *fit = fits; fit < fits + count; fit++) {
    if (fit->record == NULL) {
      error_set(error, HANSA_DATA_ERROR, "'%s' is a fit, and '%s' is not", any->folder,
                fit->folder);
      return fail_hint(error, "compare fits with fits, and trainings with trainings");
    }
    if (isnan(figure(fit, "aic"))) {
      error_set(error, HANSA_DATA_ERROR,
                "'%s' is penalised, so it has no AIC and no likelihood-ratio test", fit->folder);
      return fail_hint(error, "score it on other rows with `hansa eval`");
    }
    for (const SavedFit *earlier = fits; earlier < fit; earlier++)
      if (!check_alike(earlier, fit, error)) return false;
  }
  return true;
}

/* A --map may join levels that the other fit tells apart. */
static bool has_maps_of(const SavedFit *fit, const SavedFit *other) {
  const json_object *own = record_option(fit->record, "map"),
                    *wanted = record_option(other->record, "map");
  for (size_t i = 0, j; i < json_count(wanted); i++) {
    for (j = 0; j < json_count(own) && !json_object_equal(json_item(own, j), json_item(wanted, i));)
      j++;
    if (j == json_count(own)) return false;
  }
  return true;
}

/* A random intercept's variance, or theta, would be tested at its bound, where chi-squared does not
 * hold. */
static const SavedFit *find_nested(const SavedFit *fits, size_t count, const SavedFit *larger) {
  const SavedFit *found = NULL;
  for (const SavedFit *fit = fits; fit < fits + count; fit++)
    if (figure(fit, "parameters") < figure(larger, "parameters") &&
        (found == NULL || figure(fit, "parameters") >= figure(found, "parameters")) &&
        share(fit, larger, "model") && share(fit, larger, "family") && share(fit, larger, "link") &&
        has_maps_of(fit, larger) && design_is_within(&fit->design, &larger->design))
      found = fit;
  return found;
}

/* ---- A line for each ---- */

static bool attach_figures(json_object *object, const SavedFit *fit, Error *error) {
  static const char *const keys[] = {"rows", "parameters", "log_likelihood", "aic", "bic"};
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    json_object *value = json_object_object_get(fit->result, keys[i]);
    if (value != NULL && json_attach(object, keys[i], json_object_get(value), error) == NULL)
      return false;
  }
  return true;
}

static bool attach_test(Job *job, json_object *line, const SavedFit *smaller,
                        const SavedFit *larger, Error *error) {
  json_object *asked = json_object_new_object(), *test = NULL;
  if (attach_figures(json_attach(asked, "smaller", json_object_new_object(), error), smaller,
                     error) &&
      attach_figures(json_attach(asked, "larger", json_object_new_object(), error), larger, error))
    test = statistic_compute(job->types, "inference", "likelihood_ratio", asked, error);
  json_object_put(asked);
  return test != NULL && json_attach_text(json_attach(line, "likelihood_ratio", test, error),
                                          "against", smaller->folder, error);
}

static bool attach_line(Job *job, json_object *lines, const SavedFit *fits, size_t count,
                        const SavedFit *fit, Error *error) {
  json_object *line = json_attach(lines, NULL, json_object_new_object(), error);
  const SavedFit *smaller = find_nested(fits, count, fit);
  return json_attach_text(line, "fit", fit->folder, error) &&
         json_attach_text(line, "formula", json_member_text(fit->result, "formula"), error) &&
         attach_figures(line, fit, error) &&
         (smaller == NULL || attach_test(job, line, smaller, fit, error));
}

/* ---- The table ---- */

static void add_number(Sheet *sheet, const json_object *object, const char *key,
                       Label (*write)(double)) {
  double number = json_member_number(object, key);
  sheet_add_number(sheet, number, write(number));
}

static Sheet tabulate(const json_object *lines) {
  static const char *const headings[] = {
      "Parameters", "Log-likelihood", "AIC", "BIC", "Chi-squared", "df", "p"};
  Sheet sheet = {.remark = "The lowest AIC is the best. Each test is the likelihood ratio, against "
                           "the largest fit that is nested in this one."};
  sheet_add_column(&sheet, SHEET_WORDS, "Fit", NULL);
  for (size_t i = 0; i < COUNT_OF(headings); i++)
    sheet_add_column(&sheet, SHEET_NUMBERS, headings[i], NULL);
  sheet_add_column(&sheet, SHEET_WORDS, "Against", NULL);
  for (size_t i = 0; i < json_count(lines); i++) {
    const json_object *line = json_item(lines, i),
                      *test = json_object_object_get(line, "likelihood_ratio");
    sheet_add_row(&sheet, SHEET_PLAIN);
    sheet_add_text(&sheet, "%s", json_member_text(line, "fit"));
    add_number(&sheet, line, "parameters", number_short_label);
    add_number(&sheet, line, "log_likelihood", number_fixed_label);
    add_number(&sheet, line, "aic", number_fixed_label);
    add_number(&sheet, line, "bic", number_fixed_label);
    if (test == NULL) continue;
    add_number(&sheet, test, "statistic", number_fixed_label);
    add_number(&sheet, test, "degrees", number_short_label);
    add_number(&sheet, test, "p_value", number_p_label);
    sheet_add_text(&sheet, "%s", json_member_text(test, "against"));
  }
  return sheet;
}

static void draw(const json_object *lines, bool is_page, Text *text) {
  if (is_page)
    page_begin(text, "Fits compared");
  else
    text_add(text, "Fits compared");
  for (size_t i = 0; i < json_count(lines); i++) {
    Text words = {0};
    text_add(&words, "%s: %s", json_member_text(json_item(lines, i), "fit"),
             json_member_text(json_item(lines, i), "formula"));
    text->failed |= words.failed;
    if (!words.failed && is_page) page_add(text, "p", words.items);
    if (!words.failed && !is_page) draw_line(text, words.items);
    memory_free(words.items);
  }
  text_add(text, "\n");
  Sheet sheet = tabulate(lines);
  (is_page ? sheet_add_to_page : sheet_draw)(&sheet, text);
  sheet_destroy(&sheet);
  if (is_page) page_end(text);
}

/* Programs get a line for each fit, and people one table, which goes with the last. */
static bool present(Job *job, json_object *lines, const char *output, Error *error) {
  size_t last = json_count(lines) - 1;
  for (size_t i = 0; i < last; i++) {
    HansaEvent event = {.kind = HANSA_EVENT_RESULT, .text = ""};
    if ((event.json = json_text(json_item(lines, i), false, error)) == NULL) return false;
    job_emit(job, &event);
  }
  Text text = {0};
  draw(lines, false, &text);
  if (!job_result(job, &text, json_item(lines, last), error)) return false;
  if (output != NULL) draw(lines, true, &text);
  return output == NULL || job_output(job, output, &text, error);
}

bool compare_if_fits(Job *job, Names folders, const char *output, bool *are_fits, Error *error) {
  SavedFit *fits = memory_allocate(folders.count, sizeof *fits, error);
  if (fits == NULL) return false;
  const SavedFit *any = NULL;
  bool ok = true;
  for (size_t i = 0; ok && i < folders.count; i++) {
    ok = saved_fit_open(&fits[i], folders.items[i], true, error);
    if (fits[i].record != NULL) any = &fits[i];
  }
  *are_fits = any != NULL;
  if (ok && *are_fits) {
    json_object *lines = json_object_new_array();
    ok = check_fits(fits, folders.count, any, error);
    for (size_t i = 0; ok && i < folders.count; i++)
      ok = attach_line(job, lines, fits, folders.count, &fits[i], error);
    ok = ok && present(job, lines, output, error);
    json_object_put(lines);
  }
  for (size_t i = 0; i < folders.count; i++) saved_fit_close(&fits[i]);
  memory_free(fits);
  return ok;
}
