#include "analysis/tabulation/tallies.h"

#include <math.h>

#include "coordinator/withheld.h"

static int64_t remark(const Tallies *tallies, const Tabulated *column, size_t kind) {
  size_t index =
      column != NULL ? (size_t)(column - tallies->tabulator->tabulation.columns.items) + 1 : 0;
  return tallies->remarks != NULL ? tallies->remarks[index * COLUMN_REMARK_COUNT + kind] : 0;
}

static bool is_lacking(const Tallies *tallies, const Tabulated *column) {
  return remark(tallies, column, GIVES_COLUMN) < tallies->sites;
}

static bool is_hidden(const Tallies *tallies, const Tabulated *column) {
  return remark(tallies, column, HIDES_OF_ALL) > 0;
}

static bool is_hidden_in_groups(const Tallies *tallies, const Tabulated *column) {
  return !is_hidden(tallies, column) && remark(tallies, column, HIDES_OF_GROUPS) > 0;
}

static bool has_few_missing(const Tallies *tallies, const Tabulated *column) {
  return remark(tallies, column, FEW_MISSING_OF_ALL) > 0 ||
         remark(tallies, column, FEW_MISSING_OF_GROUPS) > 0;
}

bool tallies_are_smoothed(const Tallies *tallies, const Tabulated *column) {
  return remark(tallies, column, SMOOTHS_NUMBERS) > 0;
}

Standing tallies_standing(const Tallies *tallies, const Tabulated *column, bool of_groups) {
  /* The groups have only the levels that the sites show of all their rows. */
  bool is_skewed =
           is_hidden(tallies, column) || (of_groups && is_hidden_in_groups(tallies, column)),
       is_rounded = of_groups ? has_few_missing(tallies, column)
                              : remark(tallies, column, FEW_MISSING_OF_ALL) > 0;
  return (Standing){is_skewed || is_rounded || is_lacking(tallies, column), is_skewed,
                    is_rounded ? (int64_t)tallies->tabulator->query.min_rows : 1};
}

/* ---- Sentences ---- */

/* Each goes on from the names of the columns. A "#" stands for the fewest rows. */
static const struct {
  bool (*holds)(const Tallies *tallies, const Tabulated *column);
  const char *sentence;
} sentences[] = {
    {is_lacking, "some sites do not offer this, so the figures are those of the others."},
    {is_hidden, "sites left out values that fewer than # of their rows have, and enough other rows "
                "that subtraction cannot recover them. The figures are about the rest, with no "
                "percentage or test. A site can join rare values with --map."},
    {is_hidden_in_groups,
     "within a group, a figure would rest on fewer than # of a site's rows, so that site left rows "
     "out of the groups. Their figures are about the rest, with no percentage or test."},
    {has_few_missing, "a site has fewer than # missing values, in all or in a group, so those are "
                      "not counted, and the counts beside them are rounded down."},
    {tallies_are_smoothed, "sites sorted their numbers and gave only the mean of each #, so the "
                           "medians and quartiles are estimates."}};

static bool add_sentence(const Tallies *tallies, size_t kind, const char **names, Error *error) {
  Query *query = &tallies->tabulator->query;
  const Tabulation *tabulation = &tallies->tabulator->tabulation;
  size_t count = 0;
  for (size_t i = 0; i < tabulation->columns.count; i++)
    if (sentences[kind].holds(tallies, &tabulation->columns.items[i]))
      names[count++] = tabulation->columns.items[i].name;
  return count == 0 ||
         withheld_add_of_columns(query, (Names){names, count}, sentences[kind].sentence, error);
}

static bool ask_for_remarks(Tallies *tallies, Error *error) {
  Tabulator *tabulator = tallies->tabulator;
  size_t count = tabulator->tabulation.columns.count;
  const char **names = arena_allocate(tabulator_arena(tabulator), count, sizeof *names, error);
  const Value *remarks =
      names != NULL ? query_withheld(&tabulator->query, (count + 1) * COLUMN_REMARK_COUNT, error)
                    : NULL;
  if (remarks == NULL) return false;
  tallies->remarks = remarks->data;
  tallies->sites = remark(tallies, NULL, GIVES_COLUMN);
  if (is_hidden_in_groups(tallies, NULL) &&
      !withheld_add(&tabulator->query, error,
                    "A group of '%.200s' has fewer than %zu rows at some site, so the sizes of the "
                    "groups are the least that they can be.",
                    tabulator->group_by, tabulator->query.min_rows))
    return false;
  for (size_t kind = 0; kind < COUNT_OF(sentences); kind++)
    if (!add_sentence(tallies, kind, names, error)) return false;
  return true;
}

bool tallies_ask(Tallies *tallies, Tabulator *tabulator, Error *error) {
  const Value *counts = tabulator_ask(tabulator, "describe.counts", true, error);
  if (counts == NULL) return false;
  *tallies = (Tallies){tabulator, .counts = counts->data};
  return !tabulator_has_sites(tabulator) || ask_for_remarks(tallies, error);
}

/* ---- Showing ---- */

bool standing_attach_count(Standing standing, json_object *parent, const char *key, int64_t count,
                           Error *error) {
  return json_attach(parent, key, json_object_new_int64(standing_show(standing, count)), error) !=
         NULL;
}

bool standing_attach_percent(Standing standing, json_object *parent, const char *key, int64_t count,
                             int64_t total, Error *error) {
  double percent = standing.is_skewed ? NAN : 100 * (double)count / (double)total;
  return json_attach_number(parent, key, standing.step > 1 ? rint(percent) : percent, error);
}

/* ---- Tables ---- */

int64_t tallies_rows(const Tallies *tallies, const Tabulated *column, size_t slot) {
  int64_t rows = 0;
  for (size_t level = 0; level < column->levels.count; level++)
    rows += tallies->counts[tabulated_place(column, slot, level)];
  return rows;
}

bool tallies_compare(const Tallies *tallies, size_t slot) {
  Names groups = tallies->tabulator->tabulation.groups;
  if (slot >= groups.count) return false;
  /* No part of a combination may be missing. See name_add_part. */
  const char *part = groups.items[slot], *at = part;
  for (; tallies->tabulator->has_combined_groups && *at != '\0'; at++) {
    if (*at == '/' && at == part) return false;
    if (*at == '/') part = at + 1;
    at += *at == '\\' && at[1] != '\0';
  }
  return *part != '\0';
}

bool tallies_table(const Tallies *tallies, const Tabulated *column, CountTable *table,
                   Error *error) {
  Arena *arena = tabulator_arena(tallies->tabulator);
  size_t groups = tallies->tabulator->tabulation.groups.count,
         *slots = arena_allocate(arena, groups + column->levels.count, sizeof *slots, error),
         *levels = slots != NULL ? slots + groups : NULL;
  if (slots == NULL) return false;
  *table = (CountTable){.groups_at = slots, .levels_at = levels};
  for (size_t slot = 0; slot < groups; slot++)
    if (tallies_compare(tallies, slot) && tallies_rows(tallies, column, slot) > 0)
      slots[table->groups++] = slot;
  for (size_t level = 0; level < column->levels.count; level++) {
    int64_t rows = 0;
    for (size_t i = 0; i < table->groups; i++)
      rows += tallies->counts[tabulated_place(column, slots[i], level)];
    if (rows > 0) levels[table->levels++] = level;
  }
  Shape shape = {DTYPE_FLOAT64, 2, {(int64_t)table->groups, (int64_t)table->levels}};
  table->counts = (Value *)arena_keep(arena, value_tensor(&shape, error), error);
  for (size_t i = 0; table->counts != NULL && i < table->counts->count; i++)
    ((double *)table->counts->data)[i] =
        (double)tallies
            ->counts[tabulated_place(column, slots[i / table->levels], levels[i % table->levels])];
  return table->counts != NULL;
}
