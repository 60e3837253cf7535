/* A table of counts, whose rows are one column's levels and whose columns are the groups. */
#include <math.h>

#include "analysis/tabulation/answers.h"
#include "analysis/tabulation/tallies.h"

typedef struct {
  Tabulator *tabulator;
  Tallies tallies;
  const Tabulated *column;
  Standing standing;
  Names groups; /* without that of the rows that have none */
  int64_t rows;
} Crosstab;

static int64_t count_at(const Crosstab *table, size_t level, size_t group) {
  return table->tallies.counts[tabulated_place(table->column, group, level)];
}

static json_object *attach_object(json_object *parent, const char *key, Error *error) {
  return json_attach(parent, key, json_object_new_object(), error);
}

static json_object *add_line(json_object *result, const char *part, const char *level,
                             Error *error) {
  return attach_object(json_object_object_get(result, part), level, error);
}

static bool add_level(const Crosstab *table, size_t level, const int64_t *group_rows,
                      json_object *result, Error *error) {
  const char *name = table->column->levels.items[level];
  int64_t rows = 0;
  for (size_t group = 0; group < table->groups.count; group++)
    rows += count_at(table, level, group);
  json_object *counts = add_line(result, "counts", name, error),
              *of_row = add_line(result, "row_percentages", name, error),
              *of_column = add_line(result, "column_percentages", name, error);
  bool ok = counts != NULL && of_row != NULL && of_column != NULL &&
            standing_attach_count(table->standing, json_object_object_get(result, "row_totals"),
                                  name, rows, error);
  for (size_t group = 0; ok && group < table->groups.count; group++) {
    const char *key = table->groups.items[group];
    int64_t count = count_at(table, level, group);
    ok = standing_attach_count(table->standing, counts, key, count, error) &&
         standing_attach_percent(table->standing, of_row, key, count, rows, error) &&
         standing_attach_percent(table->standing, of_column, key, count, group_rows[group], error);
  }
  return ok;
}

static bool add_counts(Crosstab *table, json_object *result, Error *error) {
  static const char *const parts[] = {"counts", "row_percentages", "column_percentages",
                                      "row_totals", "column_totals"};
  int64_t *group_rows = arena_allocate(tabulator_arena(table->tabulator), table->groups.count,
                                       sizeof *group_rows, error);
  bool ok = group_rows != NULL;
  for (size_t i = 0; ok && i < COUNT_OF(parts); i++)
    ok = attach_object(result, parts[i], error) != NULL;
  for (size_t group = 0; ok && group < table->groups.count; group++) {
    table->rows += group_rows[group] = tallies_rows(&table->tallies, table->column, group);
    ok = standing_attach_count(table->standing, json_object_object_get(result, "column_totals"),
                               table->groups.items[group], group_rows[group], error);
  }
  for (size_t level = 0; ok && level < table->column->levels.count; level++)
    ok = add_level(table, level, group_rows, result, error);
  return ok;
}

/* The ratio is of the second level in the second group, among those that have rows. */
static bool add_odds_ratio(const Crosstab *table, const CountTable *counts, json_object *result,
                           Text *method, Error *error) {
  Tabulator *tabulator = table->tabulator;
  Computed found =
      tabulator_compute(tabulator, "comparisons", "odds_ratio",
                        value_tuple(error, value_retain(counts->counts),
                                    value_scalar(DTYPE_FLOAT64, &tabulator->level, error)),
                        error);
  if (found.value == NULL) return false;
  text_add(method, " The odds ratio is the sample's, with Woolf's %.10g%% confidence interval.",
           100 * tabulator->level);
  json_object *ratio = computed_attach(result, "odds_ratio", NULL, found, error);
  return json_attach_text(ratio, "level", table->column->levels.items[counts->levels_at[1]],
                          error) &&
         json_attach_text(ratio, "group", table->groups.items[counts->groups_at[1]], error);
}

static bool add_doubt(const Crosstab *table, bool has_exact, Error *error) {
  Text note = {0};
  text_add(&note, "An expected count is below %d, so the chi-squared p-value is rough. %s",
           LEAST_EXPECTED,
           has_exact
               ? "Use Fisher's."
               : "The table is too large for Fisher's exact test; --map can join rare levels.");
  return json_attach_built(table->tabulator->notes, NULL, &note, error);
}

static bool add_tests(const Crosstab *table, json_object *result, Text *method, Error *error) {
  CountTable counts;
  if (!tallies_table(&table->tallies, table->column, &counts, error)) return false;
  if (counts.groups < 2 || counts.levels < 2) return true;
  Computed found = tabulator_compute(table->tabulator, "comparisons", "compare_counts",
                                     value_retain(counts.counts), error),
           exact = found.value != NULL
                       ? tabulator_compute(table->tabulator, "comparisons", "fisher",
                                           value_retain(counts.counts), error)
                       : found;
  if (exact.value == NULL) return false;
  bool is_square = counts.groups == 2 && counts.levels == 2,
       has_exact = !isnan(*computed_numbers(exact, "p_value"));
  text_add(method, " Independence was tested by Pearson's chi-squared test%s%s.",
           is_square ? ", with and without Yates's continuity correction" : "",
           has_exact ? ", and by Fisher's exact test" : "");
  return computed_attach(result, "chi_squared", CHI_SQUARED_TEST,
                         computed_field(found, "chi_squared"), error) != NULL &&
         (!is_square || computed_attach(result, "yates", YATES_TEST, computed_field(found, "yates"),
                                        error) != NULL) &&
         (!has_exact || computed_attach(result, "fisher", FISHER_TEST, exact, error) != NULL) &&
         (!is_square || add_odds_ratio(table, &counts, result, method, error)) &&
         (*computed_numbers(found, "least_expected") >= LEAST_EXPECTED ||
          add_doubt(table, has_exact, error));
}

static bool add_table(Crosstab *table, json_object *answer, Text *method, Error *error) {
  json_object *result = attach_object(answer, "result", error);
  table->standing = tallies_standing(&table->tallies, table->column, true);
  int64_t all = table->tallies.counts[table->groups.count];
  if (table->groups.count > 0 && !tallies_compare(&table->tallies, table->groups.count - 1))
    table->groups.count--;
  text_add(method, "The table counts the rows that have a value for both columns.");
  return result != NULL && add_counts(table, result, error) &&
         (table->standing.is_skewed || add_tests(table, result, method, error)) &&
         standing_attach_count(table->standing, answer, "rows", table->rows, error) &&
         (table->standing.is_partial || tallies_standing(&table->tallies, NULL, true).is_partial
              ? json_attach_number(answer, "missing", NAN, error)
              : standing_attach_count(table->standing, answer, "missing", all - table->rows,
                                      error)) &&
         (!table->standing.is_partial || json_attach_flag(answer, "partial", true, error));
}

json_object *crosstab_answer(Tabulator *tabulator, Error *error) {
  Crosstab table = {tabulator, .column = tabulator->tabulation.columns.items,
                    .groups = tabulator->tabulation.groups};
  json_object *answer = tabulator_begin_answer(tabulator, error);
  Text method = {0};
  bool ok = answer != NULL && json_attach_text(answer, "column", table.column->name, error) &&
            json_attach_number(answer, "level", tabulator->level, error) &&
            tallies_ask(&table.tallies, tabulator, error) &&
            add_table(&table, answer, &method, error) &&
            tabulator_end_answer(tabulator, answer, &method, error);
  memory_free(method.items);
  if (!ok) json_object_put(answer);
  return ok ? answer : NULL;
}
