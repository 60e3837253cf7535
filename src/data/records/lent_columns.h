/* Reads the columns of numbers that a host has lent beside a table's text, as hansa_job_attach
 * describes. They need no parsing, and are spelt only where something wants their text. */
#ifndef HANSA_DATA_RECORDS_LENT_COLUMNS_H
#define HANSA_DATA_RECORDS_LENT_COLUMNS_H

#include "base/arena.h"
#include "data/attachments.h"
#include "data/cells/number.h"

typedef struct {
  const double *numbers; /* NULL if the column is in the text */
  size_t field;          /* where it is there */
  Spelling text;
} LentColumn;

typedef struct LentColumns {
  LentColumn *items;             /* NULL if the table has none */
  size_t row_count, field_count; /* of the text */
  size_t rows_given;
} LentColumns;

bool lent_columns_find(LentColumns *lent, const Attachments *attachments, const char *path,
                       size_t column_count, Arena *arena, Error *error);
/* That row's number, as Python would write it, until the column's next call. NaN is "". */
const char *lent_column_spell(LentColumn *own, size_t row);

#endif
