/* Guesses whether a column of a table says who a row is about, from its name, its values and how
 * the other columns vary within them. */
#ifndef HANSA_DATA_IDENTIFIERS_H
#define HANSA_DATA_IDENTIFIERS_H

#include "data/table/ids.h"

typedef struct {
  const IdentifyingNames *names;
  const Table *table; /* classified, and not yet encoded */
  size_t row_count;
  size_t least_rows; /* a value that fewer rows have is no concern of the caller's */
} IdentifierSearch;

/* The slot is among the table's stored columns. */
bool column_identifies(const IdentifierSearch *search, size_t slot, bool *answer, Error *error);

#endif
