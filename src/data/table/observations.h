/* Keeps one column's cells for a query, at full precision, each with the group of its row. */
#ifndef HANSA_DATA_TABLE_OBSERVATIONS_H
#define HANSA_DATA_TABLE_OBSERVATIONS_H

#include "data/levels.h"
#include "data/table/cell_reader.h"

typedef enum { OBSERVE_ROWS, OBSERVE_NUMBERS, OBSERVE_KEYS, OBSERVE_WORDS } ObservationKind;

typedef struct {
  uint32_t group, key;
  int64_t whole; /* a number is this if it is written as a 64-bit integer, and else the next */
  double rest;
} Observation;

static inline double observation_number(const Observation *seen) {
  return (double)seen->whole + seen->rest;
}

/* Where an observation came from, which a site needs in order to count rows. */
typedef struct {
  uint32_t row;
  bool is_filtered_out; /* by one of the caller's filters */
} Origin;

/* Set the first five members, and end with observations_clear. */
typedef struct Observations {
  ObservationKind kind;
  const char *column; /* or NULL */
  Names group_by;
  size_t longest;    /* groups and keys are cut to this many bytes */
  bool skips_faults; /* no cell fails the reading. One that is no number, where it should be, is
                        missing */
  LIST(Observation) items;
  LIST(Origin) origins; /* one for each, if SiteLimits.rows_by_failures is given */
  Levels groups, keys;
  /* The same names as the table spells them; the groups' are in its order, and joined. */
  const char *found_column, *found_groups;
  size_t group_count; /* of columns, as one item of `group_by` may list several */
} Observations;

typedef struct {
  const char *text;
  uint32_t *memory; /* as a Content's. The text is not needed once this is filled */
} GroupName;

/* Adds what one row shows: a word each, one thing, or nothing if its cell is missing. `cell` is
 * NULL if there is no column. */
bool observations_add(Observations *observations, CellReader *reader, GroupName group,
                      const Content *cell, Error *error);
/* Leaves what was set, ready for another reading. */
void observations_clear(Observations *observations);

#endif
