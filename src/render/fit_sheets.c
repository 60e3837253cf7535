#include "render/fit_sheets.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "render/metric_text.h"

static json_object *member(const json_object *object, const char *key) {
  return json_object_object_get(object, key);
}

bool fit_term_is_intercept(const json_object *coefficient) {
  return strcmp(json_member_text(coefficient, "term"), "(Intercept)") == 0;
}

/* Lists usually have their terms in one order, so the search starts at that place. */
static json_object *find_term(const json_object *list, const char *term, size_t place) {
  for (size_t i = 0, count = json_count(list); i < count; i++) {
    json_object *entry = json_item(list, (place + i) % count);
    if (strcmp(json_member_text(entry, "term"), term) == 0) return entry;
  }
  return NULL;
}

static bool any_has(const json_object *list, const char *key) {
  for (size_t i = 0; i < json_count(list); i++)
    if (!isnan(json_member_number(json_item(list, i), key))) return true;
  return false;
}

/* ---- Cells ---- */

static void add_figure(Sheet *sheet, const json_object *object, const char *key) {
  double number = json_member_number(object, key);
  sheet_add_number(sheet, number, number_label(number, 4));
}

static void add_count(Sheet *sheet, const json_object *object, const char *key) {
  double number = json_member_number(object, key);
  sheet_add_number(sheet, number, number_short_label(number));
}

static void add_p(Sheet *sheet, const json_object *object, const char *key) {
  double number = json_member_number(object, key);
  sheet_add_number(sheet, number, number_p_label(number));
}

static void add_name(Sheet *sheet, const json_object *object, const char *key) {
  sheet_add_text(sheet, "%s", json_member_text(object, key));
}

/* ---- An effect: an estimate with its interval, as a ratio if the fit has one ---- */

static bool has_ratio(const json_object *fit) { return *json_member_text(fit, "ratio") != '\0'; }

static double as_effect(const json_object *fit, const json_object *estimate, const char *key) {
  double number = json_member_number(estimate, key);
  return has_ratio(fit) ? exp(number) : number;
}

/* Such as "Odds ratio (95% CI)". */
static Label effect_heading(const json_object *fit, const char *name) {
  if (name == NULL) name = has_ratio(fit) ? json_member_text(fit, "ratio") : "estimate";
  Label label;
  snprintf(label.text, sizeof label.text,
           any_has(member(fit, "coefficients"), "low") ? "%.100s (%.40s)" : "%.100s", name,
           number_level_label(json_member_number(fit, "level")).text);
  label.text[0] = (char)toupper((unsigned char)label.text[0]);
  return label;
}

static void add_effect(Sheet *sheet, const json_object *fit, const json_object *estimate) {
  sheet_add_text(sheet, "%s",
                 number_interval_label(as_effect(fit, estimate, "estimate"),
                                       as_effect(fit, estimate, "low"),
                                       as_effect(fit, estimate, "high"))
                     .text);
}

static void add_forest_column(Sheet *sheet, const json_object *fit) {
  sheet_add_column(sheet, has_ratio(fit) ? SHEET_RATIO_FOREST : SHEET_FOREST, "", NULL);
}

static Mark mark_of(const json_object *estimate) {
  return (Mark){.estimate = json_member_number(estimate, "estimate"),
                .low = json_member_number(estimate, "low"),
                .high = json_member_number(estimate, "high")};
}

/* ---- An estimate in CSV ---- */

static const char *const estimate_keys[] = {"estimate", "std_error", "statistic",
                                            "p_value",  "low",       "high"};
static const char *const ratio_keys[][2] = {
    {"ratio", "estimate"}, {"ratio_low", "low"}, {"ratio_high", "high"}};

/* A pooled estimate has a prefix to its keys, and no statistic. */
static void add_estimate_columns(Sheet *sheet, const json_object *fit, const char *prefix) {
  size_t count = COUNT_OF(estimate_keys);
  for (size_t i = 0; i < count + (has_ratio(fit) ? COUNT_OF(ratio_keys) : 0); i++) {
    const char *name = i < count ? estimate_keys[i] : ratio_keys[i - count][0];
    if (*prefix != '\0' && strcmp(name, "statistic") == 0) continue;
    Label key;
    snprintf(key.text, sizeof key.text, "%s%s", prefix, name);
    sheet_add_column(sheet, SHEET_NUMBERS, NULL, key.text);
  }
}

static void add_estimate(Sheet *sheet, const json_object *fit, const json_object *estimate,
                         bool is_pooled) {
  for (size_t i = 0; i < COUNT_OF(estimate_keys); i++)
    if (!is_pooled || strcmp(estimate_keys[i], "statistic") != 0)
      sheet_add_number(sheet, json_member_number(estimate, estimate_keys[i]), (Label){""});
  for (size_t i = 0; has_ratio(fit) && i < COUNT_OF(ratio_keys); i++)
    sheet_add_number(sheet, as_effect(fit, estimate, ratio_keys[i][1]), (Label){""});
}

/* ---- The tables that are saved ---- */

static void add_coefficients(Sheet *sheet, const json_object *fit) {
  const json_object *list = member(fit, "coefficients");
  bool has_errors = any_has(list, "std_error");
  sheet_add_column(sheet, SHEET_WORDS, "Term", "term");
  add_estimate_columns(sheet, fit, "");
  sheet_add_column(sheet, SHEET_NUMBERS,
                   has_ratio(fit) ? "Estimate" : effect_heading(fit, NULL).text, NULL);
  sheet_add_column(sheet, SHEET_NUMBERS, has_errors ? "Std. error" : NULL, NULL);
  sheet_add_column(sheet, SHEET_NUMBERS, has_errors ? json_member_text(fit, "test") : NULL, NULL);
  sheet_add_column(sheet, SHEET_NUMBERS, has_errors ? "p" : NULL, NULL);
  sheet_add_column(sheet, SHEET_NUMBERS, has_ratio(fit) ? effect_heading(fit, NULL).text : NULL,
                   NULL);
  for (size_t i = 0; i < json_count(list); i++) {
    const json_object *coefficient = json_item(list, i);
    double statistic = json_member_number(coefficient, "statistic");
    sheet_add_row(sheet, SHEET_PLAIN);
    add_name(sheet, coefficient, "term");
    add_estimate(sheet, fit, coefficient, false);
    if (has_ratio(fit))
      add_figure(sheet, coefficient, "estimate");
    else
      add_effect(sheet, fit, coefficient);
    add_figure(sheet, coefficient, "std_error");
    sheet_add_number(sheet, statistic, number_label(statistic, 3));
    add_p(sheet, coefficient, "p_value");
    /* The intercept is a baseline, and not a ratio of anything. */
    if (!fit_term_is_intercept(coefficient)) add_effect(sheet, fit, coefficient);
  }
}

static void add_figures(Sheet *sheet, const json_object *object, const char *prefix) {
  for (struct lh_entry *at = json_first_member(object); at != NULL; at = at->next) {
    double number = json_number(lh_entry_v(at));
    if (isnan(number)) continue;
    sheet_add_row(sheet, SHEET_PLAIN);
    sheet_add_text(sheet, "%s%s", prefix, (const char *)lh_entry_k(at));
    sheet_add_number(sheet, number, (Label){""});
  }
}

static void add_summary(Sheet *sheet, const json_object *fit) {
  sheet_add_column(sheet, SHEET_WORDS, NULL, "name");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "value");
  add_figures(sheet, fit, "");
  add_figures(sheet, member(fit, "likelihood_ratio"), "likelihood_ratio_");
}

static void add_proportional_hazards(Sheet *sheet, const json_object *fit) {
  const json_object *list = member(fit, "proportional_hazards");
  sheet->remark = "A small p suggests that the term's hazard ratio changes with time.";
  sheet_add_column(sheet, SHEET_WORDS, "Term", "term");
  sheet_add_column(sheet, SHEET_NUMBERS, "Chi-squared", "statistic");
  sheet_add_column(sheet, SHEET_NUMBERS, "df", "degrees");
  sheet_add_column(sheet, SHEET_NUMBERS, "p", "p_value");
  for (size_t i = 0; i < json_count(list); i++) {
    sheet_add_row(sheet, i + 1 < json_count(list) ? SHEET_PLAIN : SHEET_TOTAL);
    add_name(sheet, json_item(list, i), "term");
    add_figure(sheet, json_item(list, i), "statistic");
    add_count(sheet, json_item(list, i), "degrees");
    add_p(sheet, json_item(list, i), "p_value");
  }
}

/* A site with a problem has one row, which says what that is. */
static void add_each_site(Sheet *sheet, const json_object *fit, const json_object *sites) {
  bool has_rows = any_has(sites, "rows");
  sheet_add_column(sheet, SHEET_WORDS, NULL, "site");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, has_rows ? "rows" : NULL);
  sheet_add_column(sheet, SHEET_WORDS, NULL, "term");
  add_estimate_columns(sheet, fit, "");
  sheet_add_column(sheet, SHEET_WORDS, NULL, "problem");
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *site = json_item(sites, i), *list = member(site, "coefficients");
    for (size_t j = 0; j == 0 || j < json_count(list); j++) {
      sheet_add_row(sheet, SHEET_PLAIN);
      add_name(sheet, site, "site");
      add_count(sheet, site, "rows");
      add_name(sheet, json_item(list, j), "term");
      add_estimate(sheet, fit, json_item(list, j), false);
      add_name(sheet, list != NULL ? json_item(list, j) : site, "problem");
    }
  }
}

static void add_sites(Sheet *sheet, const json_object *fit) {
  add_each_site(sheet, fit, member(fit, "sites"));
}

static void add_left_out_coefficients(Sheet *sheet, const json_object *fit) {
  add_each_site(sheet, fit, member(fit, "leave_one_out"));
}

static void add_meta_analysis(Sheet *sheet, const json_object *fit) {
  const json_object *list = member(fit, "meta_analysis");
  sheet->remark = "I\u00b2 is the share of the differences between sites that chance does not "
                  "explain. A small p suggests that the sites differ.";
  sheet_add_column(sheet, SHEET_WORDS, "Term", "term");
  sheet_add_column(sheet, SHEET_NUMBERS, "Sites", "sites");
  sheet_add_column(sheet, SHEET_NUMBERS, effect_heading(fit, "fixed effect").text, NULL);
  add_estimate_columns(sheet, fit, "fixed_");
  sheet_add_column(sheet, SHEET_NUMBERS, effect_heading(fit, "random effects").text, NULL);
  add_estimate_columns(sheet, fit, "random_");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "tau_squared");
  sheet_add_column(sheet, SHEET_NUMBERS, "I\u00b2", "i_squared");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "q");
  sheet_add_column(sheet, SHEET_NUMBERS, "p of Q", "q_p_value");
  for (size_t i = 0; i < json_count(list); i++) {
    const json_object *entry = json_item(list, i);
    sheet_add_row(sheet, SHEET_PLAIN);
    add_name(sheet, entry, "term");
    add_count(sheet, entry, "sites");
    add_effect(sheet, fit, member(entry, "fixed"));
    add_estimate(sheet, fit, member(entry, "fixed"), true);
    add_effect(sheet, fit, member(entry, "random"));
    add_estimate(sheet, fit, member(entry, "random"), true);
    add_figure(sheet, entry, "tau_squared");
    double share = json_member_number(entry, "i_squared");
    sheet_add_number(sheet, share, number_percent_label(share));
    add_figure(sheet, entry, "q");
    add_p(sheet, entry, "q_p_value");
  }
}

static void add_left_out_scores(Sheet *sheet, const json_object *fit) {
  const json_object *sites = member(fit, "leave_one_out"), *fullest = NULL;
  int most = 0;
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *scores = member(json_item(sites, i), "scores");
    if (json_first_member(scores) != NULL && json_object_object_length(scores) > most)
      fullest = scores, most = json_object_object_length(scores);
  }
  sheet->remark = "Each line scores a fit to all the other sites on the site that was left out.";
  sheet_add_column(sheet, SHEET_WORDS, "Left out", "site");
  for (struct lh_entry *at = json_first_member(fullest); at != NULL; at = at->next)
    sheet_add_column(sheet, SHEET_NUMBERS, metric_title(lh_entry_k(at)).text, lh_entry_k(at));
  sheet_add_column(sheet, SHEET_WORDS, NULL, "problem");
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *site = json_item(sites, i);
    sheet_add_row(sheet, SHEET_PLAIN);
    add_name(sheet, site, "site");
    for (struct lh_entry *at = json_first_member(fullest); at != NULL; at = at->next) {
      double score = json_member_number(member(site, "scores"), lh_entry_k(at));
      sheet_add_number(sheet, score, metric_display(lh_entry_k(at), score));
    }
    add_name(sheet, site, "problem");
  }
}

Sheet fit_sheet(const json_object *fit, FitSheet which) {
  static const struct {
    const char *name;
    void (*add)(Sheet *, const json_object *);
  } kinds[FIT_SHEET_COUNT] = {
      [FIT_COEFFICIENTS] = {"coefficients", add_coefficients},
      [FIT_SUMMARY] = {"summary", add_summary},
      [FIT_PROPORTIONAL_HAZARDS] = {"proportional_hazards", add_proportional_hazards},
      [FIT_SITES] = {"sites", add_sites},
      [FIT_META_ANALYSIS] = {"meta_analysis", add_meta_analysis},
      [FIT_LEAVE_ONE_OUT] = {"leave_one_out", add_left_out_scores},
      [FIT_LEAVE_ONE_OUT_COEFFICIENTS] = {"leave_one_out_coefficients", add_left_out_coefficients}};
  Sheet sheet = {0};
  kinds[which].add(&sheet, fit);
  if (sheet.rows.count > 0 || sheet.texts.failed) sheet.name = kinds[which].name;
  return sheet;
}

/* ---- The tables that are only for people ---- */

Sheet fit_sheet_of_effects(const json_object *fit) {
  const json_object *list = member(fit, "coefficients");
  Sheet sheet = {0};
  sheet_add_column(&sheet, SHEET_WORDS, "Term", NULL);
  add_forest_column(&sheet, fit);
  sheet_add_column(&sheet, SHEET_NUMBERS, effect_heading(fit, NULL).text, NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, any_has(list, "p_value") ? "p" : NULL, NULL);
  for (size_t i = 0; i < json_count(list); i++) {
    const json_object *coefficient = json_item(list, i);
    if (fit_term_is_intercept(coefficient)) continue;
    sheet_add_row(&sheet, SHEET_PLAIN);
    add_name(&sheet, coefficient, "term");
    sheet_add_mark(&sheet, mark_of(coefficient));
    add_effect(&sheet, fit, coefficient);
    add_p(&sheet, coefficient, "p_value");
  }
  return sheet;
}

static json_object *estimate_at(const json_object *site, const json_object *entry, size_t place) {
  return find_term(member(site, "coefficients"), json_member_text(entry, "term"), place);
}

/* In the random-effects estimate, or 0 for a site that has no part in it. */
static double weight_of(const json_object *estimate, const json_object *entry) {
  double error = json_member_number(estimate, "std_error"),
         weight = 1 / (error * error + fmax(json_member_number(entry, "tau_squared"), 0));
  return isfinite(weight) ? weight : 0;
}

static void add_pooled(Sheet *sheet, const json_object *fit, const char *name,
                       const json_object *estimate) {
  Mark mark = mark_of(estimate);
  mark.is_pooled = true;
  sheet_add_row(sheet, SHEET_TOTAL);
  sheet_add_text(sheet, "%s", name);
  sheet_add_empty(sheet, 1);
  sheet_add_mark(sheet, mark);
  add_effect(sheet, fit, estimate);
}

Sheet fit_sheet_across_sites(const json_object *fit, size_t place) {
  const json_object *sites = member(fit, "sites"),
                    *entry = json_item(member(fit, "meta_analysis"), place);
  Sheet sheet = {.title = json_member_text(entry, "term")};
  sheet_add_column(&sheet, SHEET_WORDS, "Site", NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Rows", NULL);
  add_forest_column(&sheet, fit);
  sheet_add_column(&sheet, SHEET_NUMBERS, effect_heading(fit, NULL).text, NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Weight", NULL);
  double total = 0;
  for (size_t i = 0; i < json_count(sites); i++)
    total += weight_of(estimate_at(json_item(sites, i), entry, place), entry);
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *site = json_item(sites, i), *estimate = estimate_at(site, entry, place);
    Mark mark = mark_of(estimate);
    mark.weight = weight_of(estimate, entry);
    sheet_add_row(&sheet, SHEET_PLAIN);
    add_name(&sheet, site, "site");
    add_count(&sheet, site, "rows");
    if (isnan(mark.estimate)) {
      sheet_add_empty(&sheet, 1);
      sheet_add_text(&sheet, "no estimate");
      continue;
    }
    sheet_add_mark(&sheet, mark);
    add_effect(&sheet, fit, estimate);
    sheet_add_text(&sheet, "%s", number_percent_label(mark.weight / total).text);
  }
  add_pooled(&sheet, fit, "Fixed effect", member(entry, "fixed"));
  add_pooled(&sheet, fit, "Random effects", member(entry, "random"));
  return sheet;
}

/* `direction` is -1 for the lowest, and 1 for the highest. */
static void add_furthest(Sheet *sheet, const json_object *fit, size_t place, double direction) {
  const json_object *sites = member(fit, "leave_one_out"), *site = NULL, *furthest = NULL,
                    *coefficient = json_item(member(fit, "coefficients"), place);
  double reach = -INFINITY;
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *estimate = estimate_at(json_item(sites, i), coefficient, place);
    double found = direction * json_member_number(estimate, "estimate");
    if (found > reach) reach = found, site = json_item(sites, i), furthest = estimate;
  }
  double width = as_effect(fit, coefficient, "high") - as_effect(fit, coefficient, "low");
  sheet_add_text(sheet, "%s",
                 number_within_label(as_effect(fit, furthest, "estimate"), width).text);
  add_name(sheet, site, "site");
}

Sheet fit_sheet_of_influence(const json_object *fit) {
  const json_object *list = member(fit, "coefficients");
  Sheet sheet = {.remark = "These are the lowest and highest that each term becomes when one site "
                           "is left out."};
  sheet_add_column(&sheet, SHEET_WORDS, "Term", NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, effect_heading(fit, NULL).text, NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Lowest", NULL);
  sheet_add_column(&sheet, SHEET_WORDS, "without", NULL);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Highest", NULL);
  sheet_add_column(&sheet, SHEET_WORDS, "without", NULL);
  for (size_t i = 0; member(fit, "leave_one_out") != NULL && i < json_count(list); i++) {
    if (fit_term_is_intercept(json_item(list, i))) continue;
    sheet_add_row(&sheet, SHEET_PLAIN);
    add_name(&sheet, json_item(list, i), "term");
    add_effect(&sheet, fit, json_item(list, i));
    add_furthest(&sheet, fit, i, -1);
    add_furthest(&sheet, fit, i, 1);
  }
  return sheet;
}
