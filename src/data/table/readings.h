/* Says what a site has made of cells that others may read differently, so that a coordinator can
 * compare. A reading is a JSON object with a `column`, and perhaps the `unit` of its numbers (""
 * for none) and a MarkerUse under each of the doubtful markers. */
#ifndef HANSA_DATA_TABLE_READINGS_H
#define HANSA_DATA_TABLE_READINGS_H

#include "data/table/cell_reader.h"

typedef enum {
  MARKER_UNTOLD,
  MARKER_IS_MISSING,
  MARKER_WOULD_BE_WORD, /* too few cells have it to say more */
  MARKER_IS_WORD
} MarkerUse;

enum { DOUBTFUL_MARKER_COUNT = 2 };
extern const char *const doubtful_markers[DOUBTFUL_MARKER_COUNT];

/* The column's name goes in it, and a cure after it. */
#define NA_IS_A_WORD "in '%s', NA is read as a word like the others; if it means a missing value, "

/* Does nothing unless there is a site that wants them. */
bool readings_add(const SiteLimits *site, const ColumnReader *reader, Error *error);

#endif
