/* Pearson's correlation for each pair of columns, and Spearman's where the rows are here. */
#include <math.h>

#include "analysis/tabulation/answers.h"
#include "clients/tabulation/pair_clients.h"
#include "coordinator/withheld.h"

/* The first three are the fields that correlation.pearson gives. */
enum { ROWS, PEARSON, P_VALUE, LOW, HIGH, SPEARMAN, SPEARMAN_P_VALUE, FIELD_COUNT };
enum { MOST_RANKED = 100000000 };

typedef struct {
  Tabulator *tabulator;
  size_t count;
  const double **columns;
  double *fields[FIELD_COUNT]; /* each is a matrix, or NULL */
  const int64_t *remarks;      /* NULL if the rows are here */
} Correlations;

/* ---- Spearman's ---- */

static bool lack_the_same_rows(const double *first, const double *second, size_t rows) {
  for (size_t row = 0; row < rows; row++)
    if (!isnan(first[row]) != !isnan(second[row])) return false;
  return true;
}

/* A pair's ranks are among the rows that have both. So columns that lack the same rows are a
 * family, which is known by its first, and the columns of two families are ranked together. */
static size_t find_families(const Correlations *all, size_t *families) {
  size_t count = 0, rows = all->tabulator->grouped.frame.row_count;
  for (size_t i = 0; i < all->count; i++) {
    size_t *first = &families[i];
    for (*first = 0; *first < i; ++*first)
      if (families[*first] == *first &&
          lack_the_same_rows(all->columns[*first], all->columns[i], rows))
        break;
    count += *first == i;
  }
  return count;
}

static Value *gather_complete(const Correlations *all, const size_t *members, size_t count,
                              const double *first, const double *second, Error *error) {
  size_t all_rows = all->tabulator->grouped.frame.row_count, rows = 0, at = 0;
  for (size_t row = 0; row < all_rows; row++) rows += !isnan(first[row]) && !isnan(second[row]);
  Value *x = value_tensor(&(Shape){DTYPE_FLOAT64, 2, {(int64_t)count, (int64_t)rows}}, error);
  for (size_t i = 0; x != NULL && i < count; i++)
    for (size_t row = 0; row < all_rows; row++)
      if (!isnan(first[row]) && !isnan(second[row]))
        ((double *)x->data)[at++] = all->columns[members[i]][row];
  return x;
}

static bool rank_families(Correlations *all, const size_t *families, size_t first, size_t second,
                          Error *error) {
  size_t members[MAX_CORRELATED], count = 0;
  for (size_t i = 0; i < all->count; i++)
    if (families[i] == first || families[i] == second) members[count++] = i;
  if (count < 2) return true;
  Computed found = tabulator_compute(
      all->tabulator, "correlation", "spearman",
      gather_complete(all, members, count, all->columns[first], all->columns[second], error),
      error);
  for (size_t cell = 0; found.value != NULL && cell < count * count; cell++) {
    size_t i = members[cell / count], j = members[cell % count];
    if ((families[i] == families[j]) != (first == second)) continue;
    all->fields[SPEARMAN][i * all->count + j] = computed_numbers(found, "r")[cell];
    all->fields[SPEARMAN_P_VALUE][i * all->count + j] = computed_numbers(found, "p_value")[cell];
  }
  return found.value != NULL;
}

static bool find_spearman(Correlations *all, Error *error) {
  size_t families[MAX_CORRELATED] = {0}, size = all->count * all->count;
  if (find_families(all, families) * all->count * all->tabulator->grouped.frame.row_count >
      MOST_RANKED)
    return json_attach_text(all->tabulator->notes, NULL,
                            "Spearman's correlation is left out, as there are too many numbers to "
                            "rank. Choose fewer columns with --column.",
                            error);
  double *room = arena_allocate(tabulator_arena(all->tabulator), 2 * size, sizeof *room, error);
  if (room == NULL) return false;
  all->fields[SPEARMAN] = room;
  all->fields[SPEARMAN_P_VALUE] = room + size;
  for (size_t second = 0; second < all->count; second++)
    for (size_t first = 0; families[second] == second && first <= second; first++)
      if (families[first] == first && !rank_families(all, families, first, second, error))
        return false;
  return true;
}

/* ---- What sites withheld ---- */

static int64_t remark(const Correlations *all, size_t pair, size_t kind) {
  return all->remarks != NULL ? all->remarks[pair * PAIR_REMARK_COUNT + kind] : 0;
}

static bool is_marked(const Correlations *all, size_t pair, size_t kind) {
  if (kind != GIVES_PAIR || all->remarks == NULL) return remark(all, pair, kind) > 0;
  return remark(all, pair, GIVES_PAIR) < all->remarks[GIVES_PAIR];
}

static const char *const sentences[PAIR_REMARK_COUNT] = {
    [GIVES_PAIR] = "some sites do not offer both columns of a pair, so it is that of the others.",
    [COVERS_PAIR] = "a site has only a few rows that lack a column of a pair. It left out at least "
                    "# more at random, so that subtraction cannot recover them.",
    [HIDES_PAIR] = "a site gave nothing for a pair, as it would rest on fewer than # rows: in all, "
                   "or that differ from the usual values. That pair is about the other sites, with "
                   "no interval or test."};

static bool add_sentence(const Correlations *all, size_t kind, Error *error) {
  const char *names[MAX_CORRELATED];
  size_t count = 0;
  for (size_t i = 0; i < all->count; i++) {
    bool is_in_pair = false;
    for (size_t j = 0; j < all->count; j++)
      is_in_pair |= i != j && is_marked(all, i < j ? i * all->count + j : j * all->count + i, kind);
    if (is_in_pair) names[count++] = all->tabulator->tabulation.columns.items[i].name;
  }
  return count == 0 || withheld_add_of_columns(&all->tabulator->query, (Names){names, count},
                                               sentences[kind], error);
}

static bool ask_for_remarks(Correlations *all, Error *error) {
  const Value *remarks =
      query_withheld(&all->tabulator->query, all->count * all->count * PAIR_REMARK_COUNT, error);
  if (remarks == NULL) return false;
  all->remarks = remarks->data;
  for (size_t kind = 0; kind < PAIR_REMARK_COUNT; kind++)
    if (!add_sentence(all, kind, error)) return false;
  return true;
}

/* ---- The whole ---- */

static bool find_all(Correlations *all, Error *error) {
  Tabulator *tabulator = all->tabulator;
  Query *query = &tabulator->query;
  Arena *arena = tabulator_arena(tabulator);
  Value *here = NULL;
  if ((all->columns = pair_columns(&tabulator->grouped, &tabulator->tabulation, arena, error)) ==
          NULL ||
      (!tabulator_has_sites(tabulator) &&
       (here = pair_clients(&tabulator->grouped, all->columns, all->count, arena, error)) == NULL))
    return false;
  query->group_count = all->count;
  const Value *found = query_clients(query, "correlation.pearson",
                                     pair_clients_type(query->job->types, error), here, error);
  if (found == NULL) return false;
  Computed interval = tabulator_compute(
      tabulator, "correlation", "interval",
      value_tuple(error, value_retain(found->items[ROWS]), value_retain(found->items[PEARSON]),
                  value_scalar(DTYPE_FLOAT64, &tabulator->level, error)),
      error);
  if (interval.value == NULL) return false;
  for (size_t i = 0; i < SPEARMAN; i++)
    all->fields[i] = (i < LOW ? found->items[i] : interval.value->items[i - LOW])->data;
  return (tabulator_has_sites(tabulator) ? ask_for_remarks : find_spearman)(all, error);
}

static bool add_pair(const Correlations *all, size_t first, size_t second, json_object *result,
                     Error *error) {
  static const char *const keys[FIELD_COUNT] = {"rows", "pearson",  "p_value",         "low",
                                                "high", "spearman", "spearman_p_value"};
  const Tabulated *columns = all->tabulator->tabulation.columns.items;
  size_t pair = first * all->count + second;
  json_object *entry = json_attach(result, NULL, json_object_new_object(), error);
  bool ok = json_attach_text(entry, "first", columns[first].name, error) &&
            json_attach_text(entry, "second", columns[second].name, error) &&
            json_attach(entry, keys[ROWS], json_object_new_int64((int64_t)all->fields[ROWS][pair]),
                        error) != NULL,
       is_partial = false;
  for (size_t i = PEARSON; ok && i < FIELD_COUNT && all->fields[i] != NULL; i++)
    ok = json_attach_number(
        entry, keys[i],
        i > PEARSON && is_marked(all, pair, HIDES_PAIR) ? NAN : all->fields[i][pair], error);
  for (size_t kind = 0; kind < PAIR_REMARK_COUNT; kind++) is_partial |= is_marked(all, pair, kind);
  return ok && (!is_partial || json_attach_flag(entry, "partial", true, error));
}

json_object *correlation_answer(Tabulator *tabulator, Error *error) {
  Correlations all = {tabulator, .count = tabulator->tabulation.columns.count};
  json_object *answer = tabulator_begin_answer(tabulator, error), *result = NULL;
  bool ok = answer != NULL && find_all(&all, error) &&
            json_attach_number(answer, "level", tabulator->level, error) &&
            (result = json_attach(answer, "result", json_object_new_array(), error)) != NULL;
  for (size_t first = 0; first < all.count; first++)
    for (size_t second = first + 1; ok && second < all.count; second++)
      ok = add_pair(&all, first, second, result, error);
  Text method = {0};
  text_add(
      &method,
      "Each pair of columns was correlated over the rows that have both. Pearson's coefficient "
      "has a %.10g%% confidence interval by Fisher's z transformation%s. The p-values are "
      "two-sided, from the t distribution, and are not adjusted for multiple comparisons.",
      100 * tabulator->level,
      all.fields[SPEARMAN] != NULL ? ", and Spearman's gives tied values their mean rank" : "");
  ok = ok && tabulator_end_answer(tabulator, answer, &method, error);
  memory_free(method.items);
  if (!ok) json_object_put(answer);
  return ok ? answer : NULL;
}
