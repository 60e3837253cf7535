/* Says where each number of a table goes: its columns, their levels, and its groups. It has no
 * rows, so the coordinator sends it to the sites.
 *
 * A column has a slot for each group, and a last one for all the rows. A place is one element of a
 * sum over the clients. Numbers have a place for each slot. Counts have places of their own: first
 * the rows in each slot, and then for each category, each of its slots' levels. */
#ifndef HANSA_CLIENTS_TABULATION_TABULATION_H
#define HANSA_CLIENTS_TABULATION_TABULATION_H

#include "clients/tabulation/grouped_frame.h"
#include "values/value.h"

enum { MAX_TABULATED_GROUPS = 1000, MAX_PLACES = 100000 };

typedef struct {
  const char *name;
  bool is_category;
  Names levels;
  size_t first_place;
} Tabulated;

/* Start from {0}, and end with memory_free(columns.items). It borrows its texts. */
typedef struct {
  Names groups;
  LIST(Tabulated) columns;
  size_t count_places, number_places;
} Tabulation;

/* What a site says of each column, with a 1, after it has said the same of the groups' sizes. */
enum {
  GIVES_COLUMN,
  HIDES_OF_ALL,
  HIDES_OF_GROUPS,
  FEW_MISSING_OF_ALL,
  FEW_MISSING_OF_GROUPS,
  SMOOTHS_NUMBERS,
  COLUMN_REMARK_COUNT
};

static inline size_t tabulation_slots(const Tabulation *tabulation) {
  return tabulation->groups.count + 1;
}

/* A column of numbers has the one level 0. */
static inline size_t tabulated_place(const Tabulated *column, size_t slot, size_t level) {
  return column->first_place + slot * (column->is_category ? column->levels.count : 1) + level;
}

/* Gives the columns their places, and refuses a table that is too large. */
bool tabulation_finish(Tabulation *tabulation, Error *error);

/* As JSON, in the arena. */
char *tabulation_write(const Tabulation *tabulation, Arena *arena, Error *error);
/* Makes one from {0}, and finishes it. */
bool tabulation_read(Tabulation *tabulation, const char *text, Arena *arena, Error *error);

/* {<group=int32[?],value=float64[?]>*}@CLIENTS, where a "group" is a place. */
const Type *cell_clients_type(Types *types, Error *error);
/* The cells of the counts, or of the numbers. It borrows both, and keeps things in the arena. */
Value *cell_clients(const GroupedFrame *grouped, const Tabulation *tabulation, bool of_counts,
                    Arena *arena, Error *error);

#endif
