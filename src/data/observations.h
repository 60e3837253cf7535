/* One column's cells, exactly as they are, each with its group. */
#ifndef HANSA_DATA_OBSERVATIONS_H
#define HANSA_DATA_OBSERVATIONS_H

#include "data/cell_reader.h"
#include "data/levels.h"

typedef enum { OBSERVE_ROWS, OBSERVE_NUMBERS, OBSERVE_KEYS, OBSERVE_WORDS } ObservationKind;

typedef struct {
  uint32_t group, key;
  int64_t whole; /* a number is this if it is written as a 64-bit integer, and else the next */
  double rest;
} Observation;

/* Set the first four members, and end with observations_destroy. */
typedef struct Observations {
  ObservationKind kind;
  const char *column, *group_by; /* either may be NULL */
  size_t longest;                /* groups and keys are cut to this many bytes */
  LIST(Observation) items;
  Levels groups, keys;
  size_t cut_count;
} Observations;

/* Adds what one row shows: a word each, one thing, or nothing if its cell is missing. `cell` is
 * NULL if there is no column, and `group` if there are no groups. */
bool observations_add(Observations *observations, CellReader *reader, const char *group,
                      const Content *cell, Error *error);
void observations_destroy(Observations *observations);

#endif
