/* Table 1: each column's summary, for all the rows and for each group, and how the groups differ.
 */
#include <math.h>

#include "analysis/quantiles.h"
#include "analysis/tabulation/answers.h"
#include "analysis/tabulation/tallies.h"

enum { QUARTILES = 3, NEIGHBOURS = 2 * QUARTILES };
/* The fields that describe.moments gives. */
enum { MOMENT_COUNT, MOMENT_CENTRE, MOMENT_SHIFT, MOMENT_MEAN, MOMENT_DEVIATION, MOMENT_FIELDS };

typedef enum { WELCH, ANOVA, KRUSKAL, CHI_SQUARED, YATES, FISHER, TEST_COUNT } Test;

static const struct {
  const char *name, *method;
} tests[TEST_COUNT] = {
    {"Welch's t", " Means were compared by Welch's t-test."},
    {"ANOVA", " The means of more than two groups were compared by one-way analysis of variance."},
    {"Kruskal-Wallis", " Ranks were compared by the Kruskal-Wallis test, corrected for ties."},
    {CHI_SQUARED_TEST, " Proportions were compared by Pearson's chi-squared test."},
    {YATES_TEST, " Tables of 2 by 2 had the chi-squared test with Yates's continuity correction."},
    {FISHER_TEST, " Fisher's exact test was used where an expected count was below 5."}};

typedef struct {
  Tabulator *tabulator;
  Tallies tallies;
  size_t slots;
  const double *moments[MOMENT_FIELDS];
  const double *neighbours; /* of all the places, where sites have them */
  bool has_numbers, has_categories, has_smd, has_used[TEST_COUNT];
  NameList doubtful; /* columns whose chi-squared test has small expected counts */
} Describer;

static Value *make_numbers(const double *numbers, size_t count, Error *error) {
  return value_tensor_copy(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)count}}, numbers, error);
}

static Standing standing_in(const Describer *describer, const Tabulated *column, size_t slot) {
  return tallies_standing(&describer->tallies, column, slot + 1 < describer->slots);
}

/* Adds the object of a slot, with the rows that have a value and those that lack one. */
static json_object *begin_summary(const Describer *describer, const Tabulated *column, size_t slot,
                                  int64_t rows, json_object *entry, Error *error) {
  Names groups = describer->tabulator->tabulation.groups;
  Standing standing = standing_in(describer, column, slot);
  json_object *summary = slot < groups.count
                             ? json_attach(json_object_object_get(entry, "groups"),
                                           groups.items[slot], json_object_new_object(), error)
                             : json_object_object_get(entry, "overall");
  bool knows_missing = !standing.is_partial && !standing_in(describer, NULL, slot).is_partial;
  return standing_attach_count(standing, summary, "rows", rows, error) &&
                 (knows_missing
                      ? standing_attach_count(standing, summary, "missing",
                                              describer->tallies.counts[slot] - rows, error)
                      : json_attach_number(summary, "missing", NAN, error)) &&
                 (!standing.is_partial || json_attach_flag(summary, "partial", true, error))
             ? summary
             : NULL;
}

/* A test that cannot be worked out, as of a constant, is left out. */
static bool attach_test(Describer *describer, json_object *entry, const char *key, Test test,
                        Computed computed, Error *error) {
  if (isnan(*computed_numbers(computed, "p_value"))) return true;
  describer->has_used[test] = true;
  return computed_attach(entry, key, tests[test].name, computed, error) != NULL;
}

static bool attach_smd(Describer *describer, json_object *entry, Computed computed, Error *error) {
  describer->has_smd = true;
  return json_attach_number(entry, "smd", *computed_numbers(computed, "smd"), error);
}

/* ---- Categories ---- */

static bool compare_levels(Describer *describer, const Tabulated *column, json_object *entry,
                           Error *error) {
  CountTable table;
  if (!tallies_table(&describer->tallies, column, &table, error)) return false;
  if (table.groups < 2 || table.levels < 2) return true;
  Computed found = tabulator_compute(describer->tabulator, "comparisons", "compare_counts",
                                     value_retain(table.counts), error);
  if (found.value == NULL || !attach_smd(describer, entry, found, error)) return false;
  if (*computed_numbers(found, "least_expected") < LEAST_EXPECTED) {
    Computed exact = tabulator_compute(describer->tabulator, "comparisons", "fisher",
                                       value_retain(table.counts), error);
    if (exact.value == NULL) return false;
    if (!isnan(*computed_numbers(exact, "p_value")))
      return attach_test(describer, entry, "test", FISHER, exact, error);
    if (!list_push(&describer->doubtful, column->name, error)) return false;
  }
  bool is_square = table.groups == 2 && table.levels == 2;
  return attach_test(describer, entry, "test", is_square ? YATES : CHI_SQUARED,
                     computed_field(found, is_square ? "yates" : "chi_squared"), error);
}

static bool summarise_levels(const Describer *describer, const Tabulated *column, size_t slot,
                             json_object *entry, Error *error) {
  int64_t rows = tallies_rows(&describer->tallies, column, slot);
  Standing standing = standing_in(describer, column, slot);
  json_object *summary = begin_summary(describer, column, slot, rows, entry, error),
              *counts = json_attach(summary, "counts", json_object_new_object(), error),
              *shares = json_attach(summary, "percentages", json_object_new_object(), error);
  bool ok = counts != NULL && shares != NULL;
  for (size_t i = 0; ok && i < column->levels.count; i++) {
    int64_t count = describer->tallies.counts[tabulated_place(column, slot, i)];
    ok = standing_attach_count(standing, counts, column->levels.items[i], count, error) &&
         standing_attach_percent(standing, shares, column->levels.items[i], count, rows, error);
  }
  return ok;
}

static bool describe_category(Describer *describer, const Tabulated *column, json_object *entry,
                              Error *error) {
  describer->has_categories = true;
  for (size_t slot = 0; slot < describer->slots; slot++)
    if (!summarise_levels(describer, column, slot, entry, error)) return false;
  return standing_in(describer, column, 0).is_skewed ||
         compare_levels(describer, column, entry, error);
}

/* ---- Numbers ---- */

static const double *moment(const Describer *describer, const Tabulated *column, size_t field) {
  return describer->moments[field] + column->first_place;
}

static bool is_compared(const Describer *describer, const Tabulated *column, size_t slot) {
  return tallies_compare(&describer->tallies, slot) &&
         moment(describer, column, MOMENT_COUNT)[slot] > 0;
}

static size_t count_compared(const Describer *describer, const Tabulated *column) {
  size_t count = 0;
  for (size_t slot = 0; slot < describer->slots; slot++)
    count += is_compared(describer, column, slot);
  return count;
}

/* Of numbers by slot, those of the groups that are compared. */
static Value *pick_compared(const Describer *describer, const Tabulated *column,
                            const double *numbers, Error *error) {
  Value *picked =
      value_tensor(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)count_compared(describer, column)}}, error);
  for (size_t slot = 0, at = 0; picked != NULL && slot < describer->slots; slot++)
    if (is_compared(describer, column, slot)) ((double *)picked->data)[at++] = numbers[slot];
  return picked;
}

static bool compare_means(Describer *describer, const Tabulated *column, json_object *entry,
                          Error *error) {
  static const size_t fields[] = {MOMENT_COUNT, MOMENT_CENTRE, MOMENT_SHIFT, MOMENT_DEVIATION};
  Value *picked[COUNT_OF(fields)];
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    picked[i] = pick_compared(describer, column, moment(describer, column, fields[i]), error);
  Computed found = tabulator_compute(describer->tabulator, "comparisons", "compare_means",
                                     value_struct(picked, COUNT_OF(picked), error), error);
  bool is_pair = count_compared(describer, column) == 2,
       ok = found.value != NULL && attach_smd(describer, entry, found, error) &&
            attach_test(describer, entry, "test", is_pair ? WELCH : ANOVA,
                        computed_field(found, is_pair ? "welch" : "anova"), error);
  /* They would give back the count of rows that was rounded. */
  json_object *test = json_object_object_get(entry, "test");
  if (test != NULL && standing_in(describer, column, 0).step > 1)
    json_object_object_del(test, "residual_degrees");
  return ok;
}

static bool compare_ranks(Describer *describer, const Tabulated *column, Computed order,
                          json_object *entry, Error *error) {
  Value *argument = value_tuple(
      error, pick_compared(describer, column, moment(describer, column, MOMENT_COUNT), error),
      pick_compared(describer, column, computed_numbers(order, "rank_sums"), error),
      value_scalar(DTYPE_FLOAT64, computed_numbers(order, "ties"), error));
  Computed found =
      tabulator_compute(describer->tabulator, "comparisons", "compare_ranks", argument, error);
  return found.value != NULL && attach_test(describer, entry, "rank_test", KRUSKAL, found, error);
}

/* Ranks need all the rows in one place, as they are in a simulation. */
static Computed put_in_order(Describer *describer, const Tabulated *column, Error *error) {
  Tabulator *tabulator = describer->tabulator;
  const GroupedFrame *grouped = &tabulator->grouped;
  int64_t rows = (int64_t)moment(describer, column, MOMENT_COUNT)[describer->slots - 1],
          groups = describer->slots > 1 ? (int64_t)describer->slots - 1 : 1;
  const ChosenColumn *chosen;
  const char *unknown;
  const uint32_t *slots =
      levels_match(&grouped->groups, tabulator->tabulation.groups, MATCH_SPELLINGS, &unknown,
                   tabulator_arena(tabulator), error);
  if (slots == NULL || !grouped_frame_find(grouped, column->name, &chosen, error))
    return (Computed){0};
  Value *all = value_tuple(error, value_tensor(&(Shape){DTYPE_INT32, 1, {rows}}, error),
                           value_tensor(&(Shape){DTYPE_FLOAT64, 1, {rows}}, error),
                           value_tensor(&(Shape){DTYPE_FLOAT64, 1, {groups}}, error));
  for (size_t row = 0, at = 0; all != NULL && row < grouped->frame.row_count; row++) {
    if (isnan(chosen->cells[row])) continue;
    ((uint32_t *)all->items[0]->data)[at] =
        describer->slots > 1 ? slots[grouped->group_of[row]] : 0;
    ((double *)all->items[1]->data)[at++] = chosen->cells[row];
  }
  for (size_t slot = 0; all != NULL && slot < (size_t)groups; slot++)
    ((double *)all->items[2]->data)[slot] = tallies_compare(&describer->tallies, slot);
  return tabulator_compute(tabulator, "describe", "in_order", all, error);
}

static const double *find_quartiles(Describer *describer, const Tabulated *column,
                                    const double *neighbours, Error *error) {
  Value *own = value_tensor_copy(
      &(Shape){DTYPE_FLOAT64, 2, {(int64_t)describer->slots, NEIGHBOURS}}, neighbours, error);
  for (size_t i = 0; own != NULL && describer->neighbours != NULL && i < own->count; i++)
    ((double *)own->data)[i] = quantile_round_found(neighbours[i]);
  Value *counts = make_numbers(moment(describer, column, MOMENT_COUNT), describer->slots, error);
  Computed found = tabulator_compute(describer->tabulator, "describe", "quartiles",
                                     value_tuple(error, counts, own), error);
  return found.value != NULL ? found.value->data : NULL;
}

/* `quartiles` is NULL if the column has no numbers. */
static bool summarise_numbers(const Describer *describer, const Tabulated *column, size_t slot,
                              const double *quartiles, json_object *entry, Error *error) {
  static const char *const keys[QUARTILES] = {"q1", "median", "q3"};
  double rows = moment(describer, column, MOMENT_COUNT)[slot],
         deviation = moment(describer, column, MOMENT_DEVIATION)[slot];
  json_object *summary = begin_summary(describer, column, slot, (int64_t)rows, entry, error);
  bool ok =
      json_attach_number(summary, "mean", moment(describer, column, MOMENT_MEAN)[slot], error) &&
      json_attach_number(summary, "sd", deviation, error);
  for (size_t i = 0; ok && i < QUARTILES; i++) {
    const double *own = quartiles != NULL ? quartiles + slot * QUARTILES : NULL;
    double value = own != NULL ? own[i] : NAN;
    if (own != NULL && tallies_are_smoothed(&describer->tallies, column))
      value = quantile_is_known(&describer->tabulator->query, rows, (double)(i + 1) / 4)
                  ? quantile_round_estimate(value, fmin(deviation, own[2] - own[0]))
                  : NAN;
    ok = json_attach_number(summary, keys[i], value, error);
  }
  return ok;
}

static bool describe_numbers(Describer *describer, const Tabulated *column, json_object *entry,
                             Error *error) {
  describer->has_numbers = true;
  Computed order = {0};
  const double *neighbours = NULL, *quartiles = NULL;
  if (describer->neighbours != NULL) {
    neighbours = describer->neighbours + column->first_place * NEIGHBOURS;
  } else if (moment(describer, column, MOMENT_COUNT)[describer->slots - 1] > 0) {
    if ((order = put_in_order(describer, column, error)).value == NULL) return false;
    neighbours = computed_numbers(order, "neighbours");
  }
  if (neighbours != NULL &&
      (quartiles = find_quartiles(describer, column, neighbours, error)) == NULL)
    return false;
  for (size_t slot = 0; slot < describer->slots; slot++)
    if (!summarise_numbers(describer, column, slot, quartiles, entry, error)) return false;
  if (tallies_are_smoothed(&describer->tallies, column) &&
      !json_attach_flag(entry, "estimated_quartiles", true, error))
    return false;
  return count_compared(describer, column) < 2 || standing_in(describer, column, 0).is_skewed ||
         (compare_means(describer, column, entry, error) &&
          (order.value == NULL || compare_ranks(describer, column, order, entry, error)));
}

/* ---- The whole ---- */

static bool ask_for_numbers(Describer *describer, Error *error) {
  Tabulator *tabulator = describer->tabulator;
  if (tabulator->tabulation.number_places == 0) return true;
  if (tabulator_has_sites(tabulator) && tabulator->tabulation.number_places > MAX_GROUPS) {
    error_set(error, HANSA_LIMIT_ERROR, "the table has %zu means, and the limit at sites is %d",
              tabulator->tabulation.number_places, MAX_GROUPS);
    return fail_hint(error, "choose fewer columns with --column, or fewer groups");
  }
  const Value *moments = tabulator_ask(tabulator, "describe.moments", false, error);
  if (moments == NULL) return false;
  for (size_t i = 0; i < MOMENT_FIELDS; i++) describer->moments[i] = moments->items[i]->data;
  if (!tabulator_has_sites(tabulator)) return true;
  const Value *neighbours = tabulator_ask(tabulator, "describe.neighbours", false, error);
  describer->neighbours = neighbours != NULL ? neighbours->data : NULL;
  return neighbours != NULL;
}

static bool add_sizes(const Describer *describer, json_object *answer, Error *error) {
  const Tabulator *tabulator = describer->tabulator;
  Names names = tabulator->tabulation.groups;
  const int64_t *counts = describer->tallies.counts;
  Standing standing = tallies_standing(&describer->tallies, NULL, true);
  if (!standing_attach_count(standing, answer, "rows", counts[names.count], error)) return false;
  if (tabulator->group_by == NULL) return true;
  json_object *groups = json_attach(answer, "groups", json_object_new_object(), error);
  for (size_t i = 0; i < names.count; i++)
    if (!standing_attach_count(standing, groups, names.items[i], counts[i], error)) return false;
  return groups != NULL &&
         (!standing.is_partial || json_attach_flag(answer, "partial", true, error));
}

static bool add_column(Describer *describer, const Tabulated *column, json_object *result,
                       Error *error) {
  json_object *entry = json_attach(result, column->name, json_object_new_object(), error);
  return json_attach_text(entry, "kind", column->is_category ? "category" : "number", error) &&
         (!standing_in(describer, column, 0).is_partial ||
          json_attach_flag(entry, "partial", true, error)) &&
         json_attach(entry, "overall", json_object_new_object(), error) != NULL &&
         (describer->tabulator->group_by == NULL ||
          json_attach(entry, "groups", json_object_new_object(), error) != NULL) &&
         (column->is_category ? describe_category : describe_numbers)(describer, column, entry,
                                                                      error);
}

static bool add_note(const Describer *describer, Error *error) {
  if (describer->doubtful.count == 0) return true;
  Text note = {0};
  text_add(&note,
           "For %s, an expected count is below %d, and the table is too large for Fisher's exact "
           "test. The chi-squared p-value is then rough; --map can join rare levels.",
           list_names(describer->doubtful.items, describer->doubtful.count).text, LEAST_EXPECTED);
  return json_attach_built(describer->tabulator->notes, NULL, &note, error);
}

static void write_method(const Describer *describer, Text *method) {
  Names groups = describer->tabulator->tabulation.groups;
  text_add(method, "Each column is described on the rows that have a value for it.");
  if (describer->has_numbers)
    text_add(method, " Numbers are given as the mean and the sample standard deviation, and as the "
                     "median and the quartiles, by linear interpolation.");
  if (describer->has_categories)
    text_add(method, " Categories are given as counts and percentages.");
  for (size_t test = 0; test < TEST_COUNT; test++)
    if (describer->has_used[test]) text_add(method, "%s", tests[test].method);
  if (!describer->has_smd) return;
  text_add(method, " The p-values are two-sided, and are not adjusted for multiple comparisons. A "
                   "standardised mean difference (SMD) is absolute, follows Yang and Dalton for "
                   "categories, and is the mean over all pairs of groups.");
  size_t slot = 0;
  while (tallies_compare(&describer->tallies, slot)) slot++;
  if (slot < groups.count)
    text_add(method, " Rows that have no group are left out of the comparisons.");
}

json_object *describe_answer(Tabulator *tabulator, Error *error) {
  const Tabulation *tabulation = &tabulator->tabulation;
  Describer describer = {tabulator, .slots = tabulation_slots(tabulation)};
  json_object *answer = tabulator_begin_answer(tabulator, error), *result = NULL;
  bool ok = answer != NULL && tallies_ask(&describer.tallies, tabulator, error) &&
            ask_for_numbers(&describer, error) && add_sizes(&describer, answer, error) &&
            (result = json_attach(answer, "result", json_object_new_object(), error)) != NULL;
  for (size_t i = 0; ok && i < tabulation->columns.count; i++)
    ok = add_column(&describer, &tabulation->columns.items[i], result, error);
  Text method = {0};
  if (ok) write_method(&describer, &method);
  ok = ok && add_note(&describer, error) && tabulator_end_answer(tabulator, answer, &method, error);
  memory_free(method.items);
  memory_free((void *)describer.doubtful.items);
  if (!ok) json_object_put(answer);
  return ok ? answer : NULL;
}
