#include "render/table_one.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define member json_object_object_get

static const char *group_label(const char *name) { return *name != '\0' ? name : "(missing)"; }

Label count_label(double count, bool is_partial) {
  Label label = {"-"};
  if (count > 0 || (count == 0 && !is_partial))
    snprintf(label.text, sizeof label.text, "%s%.0f", is_partial ? "\u2265" : "", count);
  return label;
}

Label percent_label(double percent, bool is_partial) {
  Label label = number_percent_label(percent / 100);
  if (is_partial && !isnan(percent)) snprintf(label.text, sizeof label.text, "%.0f%%", percent);
  return label;
}

bool is_partial(const json_object *summary) { return json_member_flag(summary, "partial"); }

static bool is_number(const json_object *column) {
  return strcmp(json_member_text(column, "kind"), "number") == 0;
}

/* ---- For people ---- */

typedef struct {
  Sheet *sheet;
  const json_object *groups;
  const json_object *column;
  const char *level;
  double spread; /* sets the decimals of a row, so that they line up */
} Table;

typedef void CellWriter(const Table *table, const json_object *summary);

/* With the decimals that give three digits of the spread. */
static Label beside(double value, double spread) {
  if (!isfinite(value) || !(spread > 0) || isinf(spread)) return number_short_label(value);
  int decimals = 2 - (int)floor(log10(spread));
  if (decimals > 8 || fabs(value) >= 1e17)
    return number_label(value, (int)fmin(fmax(floor(log10(fabs(value) / spread)) + 3, 3), 15));
  Label label;
  snprintf(label.text, sizeof label.text, "%.*f", decimals > 0 ? decimals : 0, value);
  if (label.text[strspn(label.text, "-0.")] == '\0' && label.text[0] == '-')
    memmove(label.text, label.text + 1, strlen(label.text));
  return label;
}

static Label measure(const Table *table, const json_object *summary, const char *key) {
  return beside(json_member_number(summary, key), table->spread);
}

static void write_mean(const Table *table, const json_object *summary) {
  if (isnan(json_member_number(summary, "mean")))
    sheet_add_text(table->sheet, "-");
  else
    sheet_add_text(table->sheet, "%s (%s)", measure(table, summary, "mean").text,
                   measure(table, summary, "sd").text);
}

static void write_median(const Table *table, const json_object *summary) {
  if (isnan(json_member_number(summary, "median")))
    sheet_add_text(table->sheet, "-");
  else
    sheet_add_text(table->sheet, "%s [%s, %s]", measure(table, summary, "median").text,
                   measure(table, summary, "q1").text, measure(table, summary, "q3").text);
}

static void write_level(const Table *table, const json_object *summary) {
  bool partial = is_partial(summary);
  Label count = count_label(json_member_number(member(summary, "counts"), table->level), partial);
  double percent = json_member_number(member(summary, "percentages"), table->level);
  if (isnan(percent))
    sheet_add_text(table->sheet, "%s", count.text);
  else
    sheet_add_text(table->sheet, "%s (%s)", count.text, percent_label(percent, partial).text);
}

static void write_missing(const Table *table, const json_object *summary) {
  sheet_add_text(table->sheet, "%s",
                 count_label(json_member_number(summary, "missing"), false).text);
}

static void write_rows(const Table *table, const json_object *summary) {
  sheet_add_text(table->sheet, "%s",
                 count_label(json_member_number(summary, "rows"), is_partial(summary)).text);
}

static void write_nothing(const Table *table, const json_object *summary) {
  (void)summary;
  sheet_add_empty(table->sheet, 1);
}

static void add_cells(const Table *table, CellWriter *write) {
  write(table, member(table->column, "overall"));
  for (struct lh_entry *group = json_first_member(table->groups); group != NULL;
       group = group->next)
    write(table, member(member(table->column, "groups"), lh_entry_k(group)));
}

static void add_line(const Table *table, const char *name, CellWriter *write) {
  sheet_add_row(table->sheet, SHEET_INDENTED);
  sheet_add_text(table->sheet, "%s", name);
  add_cells(table, write);
}

static void add_test(Sheet *sheet, const json_object *test) {
  double p_value = json_member_number(test, "p_value");
  sheet_add_number(sheet, p_value, number_p_label(p_value));
  sheet_add_text(sheet, "%s", json_member_text(test, "name"));
}

static void add_quartiles(Table *table) {
  const json_object *overall = member(table->column, "overall"),
                    *test = member(table->column, "rank_test");
  double width = json_member_number(overall, "q3") - json_member_number(overall, "q1");
  /* An outlier widens the deviation, and must not cost the quartiles their digits. */
  if (width > 0 && width < table->spread / 2) table->spread = width;
  bool is_estimate = json_member_flag(table->column, "estimated_quartiles");
  add_line(table, is_estimate ? "median [Q1, Q3], estimated" : "median [Q1, Q3]", write_median);
  if (test == NULL) return;
  sheet_add_empty(table->sheet, 1);
  add_test(table->sheet, test);
}

static void add_column(Table table, const char *name) {
  const json_object *column = table.column, *overall = member(column, "overall");
  double smd = json_member_number(column, "smd");
  table.spread = json_member_number(overall, "sd");
  sheet_add_row(table.sheet, SHEET_PLAIN);
  sheet_add_text(table.sheet, "%s, %s%s", name, is_number(column) ? "mean (SD)" : "n (%)",
                 is_partial(column) ? " *" : "");
  add_cells(&table, is_number(column) ? write_mean : write_nothing);
  if (table.groups != NULL) {
    sheet_add_number(table.sheet, smd, beside(smd, 0.1));
    add_test(table.sheet, member(column, "test"));
  }
  if (is_number(column)) add_quartiles(&table);
  for (struct lh_entry *level = json_first_member(member(overall, "counts")); level != NULL;
       level = level->next) {
    table.level = lh_entry_k(level);
    add_line(&table, table.level, write_level);
  }
  if (is_partial(column)) {
    add_line(&table, "(rows used)", write_rows);
    table.sheet->remark = "* Sites kept something of this column back. A count with \u2265 is the "
                          "least that it can be.";
  }
  if (json_member_number(overall, "missing") > 0) add_line(&table, "(missing)", write_missing);
}

static void add_heading(Sheet *sheet, SheetColumnKind kind, const char *name) {
  sheet_add_column(sheet, kind, name, name);
}

/* Sites may give a column more of a group's rows than they count in it. */
static double least_size(const json_object *answer, const struct lh_entry *group) {
  double size = json_number(lh_entry_v(group));
  for (struct lh_entry *column = json_first_member(member(answer, "result"));
       column != NULL && is_partial(answer); column = column->next) {
    const json_object *summary = member(member(lh_entry_v(column), "groups"), lh_entry_k(group));
    size = fmax(size, json_member_number(summary, "rows"));
  }
  return size;
}

static void lay_out_for_people(const json_object *answer, Sheet *sheet) {
  Table table = {sheet, .groups = member(answer, "groups")};
  struct lh_entry *first = json_first_member(table.groups);
  sheet_add_column(sheet, SHEET_WORDS, "", "Characteristic");
  add_heading(sheet, SHEET_NUMBERS, "Overall");
  for (struct lh_entry *group = first; group != NULL; group = group->next)
    add_heading(sheet, SHEET_NUMBERS, group_label(lh_entry_k(group)));
  if (table.groups != NULL) {
    add_heading(sheet, SHEET_NUMBERS, "SMD");
    add_heading(sheet, SHEET_NUMBERS, "p");
    add_heading(sheet, SHEET_WORDS, "Test");
  }
  sheet_add_row(sheet, SHEET_PLAIN);
  sheet_add_text(sheet, "n");
  sheet_add_text(sheet, "%s", count_label(json_member_number(answer, "rows"), false).text);
  for (struct lh_entry *group = first; group != NULL; group = group->next)
    sheet_add_text(sheet, "%s", count_label(least_size(answer, group), is_partial(answer)).text);
  for (struct lh_entry *column = json_first_member(member(answer, "result")); column != NULL;
       column = column->next) {
    table.column = lh_entry_v(column);
    add_column(table, lh_entry_k(column));
  }
}

/* ---- For programs ---- */

static const char *const measures[] = {"rows", "missing", "mean", "sd", "median", "q1", "q3"};

static void add_figure(Sheet *sheet, const json_object *object, const char *key) {
  sheet_add_number(sheet, json_member_number(object, key), (Label){""});
}

/* `group` is NULL for all the rows, and `level` for a column of numbers. */
static void add_record(Sheet *sheet, const struct lh_entry *entry, const char *level,
                       const char *group) {
  const json_object *column = lh_entry_v(entry),
                    *summary = group != NULL ? member(member(column, "groups"), group)
                                             : member(column, "overall");
  sheet_add_row(sheet, SHEET_PLAIN);
  sheet_add_text(sheet, "%s", (const char *)lh_entry_k(entry));
  sheet_add_text(sheet, "%s", level != NULL ? level : "");
  sheet_add_text(sheet, "%s", group != NULL ? group_label(group) : "(overall)");
  for (size_t i = 0; i < COUNT_OF(measures); i++) add_figure(sheet, summary, measures[i]);
  add_figure(sheet, member(summary, "counts"), level != NULL ? level : "");
  add_figure(sheet, member(summary, "percentages"), level != NULL ? level : "");
  add_figure(sheet, column, "smd");
  sheet_add_text(sheet, "%s", json_member_text(member(column, "test"), "name"));
  add_figure(sheet, member(column, "test"), "p_value");
  add_figure(sheet, member(column, "rank_test"), "p_value");
  sheet_add_number(sheet, is_partial(summary), (Label){""});
}

static void add_records(Sheet *sheet, const struct lh_entry *column, const char *level) {
  add_record(sheet, column, level, NULL);
  for (struct lh_entry *group = json_first_member(member(lh_entry_v(column), "groups"));
       group != NULL; group = group->next)
    add_record(sheet, column, level, lh_entry_k(group));
}

static void lay_out_for_programs(const json_object *answer, Sheet *sheet) {
  static const char *const first[] = {"column", "level", "group"}, *const last[] = {
                                                                       "count",   "percent",
                                                                       "smd",     "test",
                                                                       "p_value", "rank_p_value",
                                                                       "partial"};
  for (size_t i = 0; i < COUNT_OF(first); i++) sheet_add_column(sheet, SHEET_WORDS, NULL, first[i]);
  for (size_t i = 0; i < COUNT_OF(measures); i++)
    sheet_add_column(sheet, SHEET_NUMBERS, NULL, measures[i]);
  for (size_t i = 0; i < COUNT_OF(last); i++)
    sheet_add_column(sheet, strcmp(last[i], "test") == 0 ? SHEET_WORDS : SHEET_NUMBERS, NULL,
                     last[i]);
  for (struct lh_entry *column = json_first_member(member(answer, "result")); column != NULL;
       column = column->next) {
    struct lh_entry *level =
        json_first_member(member(member(lh_entry_v(column), "overall"), "counts"));
    if (level == NULL) add_records(sheet, column, NULL);
    for (; level != NULL; level = level->next) add_records(sheet, column, lh_entry_k(level));
  }
}

void table_one_lay_out(const json_object *answer, Sheet sheets[TABLE_ONE_SHEETS]) {
  sheets[0] = (Sheet){.name = "describe"};
  sheets[1] = (Sheet){.name = "table1"};
  lay_out_for_programs(answer, &sheets[0]);
  lay_out_for_people(answer, &sheets[1]);
}
