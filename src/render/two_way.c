#include "render/two_way.h"

#include <math.h>
#include <stdio.h>

#include "render/table_one.h"

#define member json_object_object_get

static void add_column(Sheet *sheet, SheetColumnKind kind, const char *name) {
  sheet_add_column(sheet, kind, name, name);
}

static void add_p_value(Sheet *sheet, const json_object *object, const char *key) {
  double p_value = json_member_number(object, key);
  sheet_add_number(sheet, p_value, number_p_label(p_value));
}

/* ---- Cross-tables ---- */

static void add_count(Sheet *sheet, const json_object *answer, const json_object *count) {
  sheet_add_number(sheet, json_number(count), count_label(json_number(count), is_partial(answer)));
}

static void begin_table(const json_object *answer, Sheet *sheet) {
  add_column(sheet, SHEET_WORDS, json_member_text(answer, "column"));
  for (struct lh_entry *group =
           json_first_member(member(member(answer, "result"), "column_totals"));
       group != NULL; group = group->next)
    add_column(sheet, SHEET_NUMBERS, lh_entry_k(group));
}

static void lay_out_counts(const json_object *answer, Sheet *sheet) {
  const json_object *result = member(answer, "result");
  begin_table(answer, sheet);
  sheet_add_column(sheet, SHEET_NUMBERS, "Total", NULL);
  for (struct lh_entry *level = json_first_member(member(result, "counts")); level != NULL;
       level = level->next) {
    sheet_add_row(sheet, SHEET_PLAIN);
    sheet_add_text(sheet, "%s", (const char *)lh_entry_k(level));
    for (struct lh_entry *cell = json_first_member(lh_entry_v(level)); cell != NULL;
         cell = cell->next)
      add_count(sheet, answer, lh_entry_v(cell));
    add_count(sheet, answer, member(member(result, "row_totals"), lh_entry_k(level)));
  }
  sheet_add_row(sheet, SHEET_HEADING);
  sheet_add_text(sheet, "Total");
  for (struct lh_entry *total = json_first_member(member(result, "column_totals")); total != NULL;
       total = total->next)
    add_count(sheet, answer, lh_entry_v(total));
  add_count(sheet, answer, member(answer, "rows"));
}

/* It is left empty if no percentage is known. */
static void lay_out_percentages(const json_object *answer, Sheet *sheet) {
  bool is_any_known = false;
  begin_table(answer, sheet);
  for (struct lh_entry *level = json_first_member(member(member(answer, "result"), sheet->name));
       level != NULL; level = level->next) {
    sheet_add_row(sheet, SHEET_PLAIN);
    sheet_add_text(sheet, "%s", (const char *)lh_entry_k(level));
    for (struct lh_entry *cell = json_first_member(lh_entry_v(level)); cell != NULL;
         cell = cell->next) {
      double percent = json_number(lh_entry_v(cell));
      is_any_known |= !isnan(percent);
      sheet_add_number(sheet, percent, percent_label(percent, is_partial(answer)));
    }
  }
  if (!is_any_known && !sheet->texts.failed) sheet_destroy(sheet);
}

static void lay_out_tests(const json_object *result, Sheet *sheet) {
  static const char *const keys[] = {"chi_squared", "yates", "fisher"};
  sheet_add_column(sheet, SHEET_WORDS, "Test", "test");
  sheet_add_column(sheet, SHEET_NUMBERS, "Statistic", "statistic");
  sheet_add_column(sheet, SHEET_NUMBERS, "df", "degrees");
  sheet_add_column(sheet, SHEET_NUMBERS, "p", "p_value");
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    const json_object *test = member(result, keys[i]);
    if (test == NULL) continue;
    double statistic = json_member_number(test, "statistic"),
           degrees = json_member_number(test, "degrees");
    sheet_add_row(sheet, SHEET_PLAIN);
    sheet_add_text(sheet, "%s", json_member_text(test, "name"));
    sheet_add_number(sheet, statistic, number_label(statistic, 4));
    sheet_add_number(sheet, degrees, number_short_label(degrees));
    add_p_value(sheet, test, "p_value");
  }
}

static void add_interval(Sheet *sheet, const json_object *object, const char *key) {
  const char *const keys[] = {key, "low", "high"};
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    sheet_add_number(sheet, json_member_number(object, keys[i]), (Label){""});
}

static void add_interval_columns(Sheet *sheet, const json_object *answer, const char *key,
                                 const char *name) {
  Label heading;
  snprintf(heading.text, sizeof heading.text, "%s (%.40s)", name,
           number_level_label(json_member_number(answer, "level")).text);
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, key);
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "low");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "high");
  sheet_add_column(sheet, SHEET_NUMBERS, heading.text, NULL);
}

static void lay_out_odds_ratio(const json_object *answer, const json_object *ratio, Sheet *sheet) {
  sheet_add_column(sheet, SHEET_WORDS, "Odds of", "level");
  sheet_add_column(sheet, SHEET_WORDS, "Where", "group");
  add_interval_columns(sheet, answer, "odds_ratio", "Odds ratio");
  sheet_add_row(sheet, SHEET_PLAIN);
  sheet_add_text(sheet, "%s = %s", json_member_text(answer, "column"),
                 json_member_text(ratio, "level"));
  sheet_add_text(sheet, "%s = %s", json_member_text(answer, "group_by"),
                 json_member_text(ratio, "group"));
  add_interval(sheet, ratio, "estimate");
  sheet_add_text(sheet, "%s",
                 number_interval_label(json_member_number(ratio, "estimate"),
                                       json_member_number(ratio, "low"),
                                       json_member_number(ratio, "high"))
                     .text);
}

void crosstab_lay_out(const json_object *answer, Sheet sheets[CROSSTAB_SHEETS]) {
  const json_object *result = member(answer, "result");
  sheets[0] = (Sheet){.name = "counts"};
  sheets[1] = (Sheet){.name = "row_percentages", .title = "Percent of each row"};
  sheets[2] = (Sheet){.name = "column_percentages", .title = "Percent of each column"};
  lay_out_counts(answer, &sheets[0]);
  lay_out_percentages(answer, &sheets[1]);
  lay_out_percentages(answer, &sheets[2]);
  if (member(result, "chi_squared") != NULL) {
    sheets[3] = (Sheet){.name = "tests"};
    lay_out_tests(result, &sheets[3]);
  }
  if (member(result, "odds_ratio") != NULL) {
    sheets[4] = (Sheet){.name = "odds_ratio"};
    lay_out_odds_ratio(answer, member(result, "odds_ratio"), &sheets[4]);
  }
}

/* ---- Correlations ---- */

static Label coefficient_label(const json_object *pair, const char *key) {
  double r = json_member_number(pair, key);
  Label label = {"-"};
  if (!isnan(r)) snprintf(label.text, sizeof label.text, "%.3f", fabs(r) < 5e-4 ? 0 : r);
  return label;
}

static void add_pair(Sheet *sheet, const json_object *pair, bool has_ranks) {
  double rows = json_member_number(pair, "rows");
  sheet_add_row(sheet, SHEET_PLAIN);
  sheet_add_text(sheet, "%s", json_member_text(pair, "first"));
  sheet_add_text(sheet, "%s", json_member_text(pair, "second"));
  sheet_add_number(sheet, rows, count_label(rows, false));
  sheet_add_number(sheet, is_partial(pair), (Label){""});
  add_interval(sheet, pair, "pearson");
  Label r = coefficient_label(pair, "pearson");
  const char *mark = is_partial(pair) ? "* " : "";
  if (isnan(json_member_number(pair, "low")))
    sheet_add_text(sheet, "%s%s", mark, r.text);
  else
    sheet_add_text(sheet, "%s%s (%6s to %6s)", mark, r.text, coefficient_label(pair, "low").text,
                   coefficient_label(pair, "high").text);
  add_p_value(sheet, pair, "p_value");
  if (is_partial(pair)) sheet->remark = "* Sites kept some of this pair's rows back.";
  if (!has_ranks) return;
  sheet_add_number(sheet, json_member_number(pair, "spearman"),
                   coefficient_label(pair, "spearman"));
  add_p_value(sheet, pair, "spearman_p_value");
}

void correlation_lay_out(const json_object *answer, Sheet sheets[CORRELATION_SHEETS]) {
  const json_object *pairs = member(answer, "result");
  bool has_ranks = json_object_object_get_ex(json_item(pairs, 0), "spearman", NULL);
  *sheets = (Sheet){.name = "correlation"};
  sheet_add_column(sheets, SHEET_WORDS, "", "first");
  sheet_add_column(sheets, SHEET_WORDS, "", "second");
  sheet_add_column(sheets, SHEET_NUMBERS, "n", "rows");
  sheet_add_column(sheets, SHEET_NUMBERS, NULL, "partial");
  add_interval_columns(sheets, answer, "pearson", "Pearson");
  sheet_add_column(sheets, SHEET_NUMBERS, "p", "p_value");
  if (has_ranks) {
    sheet_add_column(sheets, SHEET_NUMBERS, "Spearman", "spearman");
    sheet_add_column(sheets, SHEET_NUMBERS, "p", "spearman_p_value");
  }
  for (size_t i = 0; i < json_count(pairs); i++) add_pair(sheets, json_item(pairs, i), has_ranks);
}
