/* Holds the counts of a tabulation, with what the sites say that they have kept back, and decides
 * how much of each count may be shown. */
#ifndef HANSA_ANALYSIS_TABULATION_TALLIES_H
#define HANSA_ANALYSIS_TABULATION_TALLIES_H

#include "analysis/tabulation/tabulator.h"

typedef struct {
  Tabulator *tabulator;
  const int64_t *counts;  /* by place */
  const int64_t *remarks; /* NULL if the rows are here */
  int64_t sites;          /* that have answered */
} Tallies;

/* Asks the clients, and adds the sentences on what was withheld. */
bool tallies_ask(Tallies *tallies, Tabulator *tabulator, Error *error);

/* What is known of one column's rows, in its groups or all together. */
typedef struct {
  bool is_partial; /* its counts are the least that they can be, and no missing count is given */
  bool is_skewed;  /* rows were withheld for their values, so shares and tests would mislead */
  int64_t step;    /* counts are shown as multiples of it */
} Standing;

/* With no column, it is that of the groups' sizes. */
Standing tallies_standing(const Tallies *tallies, const Tabulated *column, bool of_groups);
/* Whether some site has given only stand-ins for the column's numbers. */
bool tallies_are_smoothed(const Tallies *tallies, const Tabulated *column);

static inline int64_t standing_show(Standing standing, int64_t count) {
  return count / standing.step * standing.step;
}

/* Adds a count as it may be shown. */
bool standing_attach_count(Standing standing, json_object *parent, const char *key, int64_t count,
                           Error *error);
/* Adds the percentage, which is null if it would mislead, and whole if the counts are rounded. */
bool standing_attach_percent(Standing standing, json_object *parent, const char *key, int64_t count,
                             int64_t total, Error *error);

/* The rows that have a value of a category, in a slot. */
int64_t tallies_rows(const Tallies *tallies, const Tabulated *column, size_t slot);
/* Whether tests compare the slot: it is a group, and not one of rows that lack theirs. */
bool tallies_compare(const Tallies *tallies, size_t slot);

/* The counts of the groups that are compared, less any empty group or level. */
typedef struct {
  size_t groups, levels;
  const size_t *groups_at, *levels_at; /* their places among all */
  Value *counts; /* float64[groups,levels]. All three last as long as the tabulator */
} CountTable;

bool tallies_table(const Tallies *tallies, const Tabulated *column, CountTable *table,
                   Error *error);

#endif
