/* Adds the rows of a table to the examples: which are kept, whose they are, and their targets. */
#ifndef HANSA_DATA_TABLE_ROWS_H
#define HANSA_DATA_TABLE_ROWS_H

#include "data/table/table.h"

/* One reading of a request's tables. Set the first four, and end with reading_destroy. */
typedef struct {
  const DataRequest *request;
  Dataset *dataset;
  Table *table;
  Examples *examples;
  CellReader reader;
  String file_name;  /* as a client's */
  uint64_t file_tag; /* the same by any path to the file */
  Text client, group;
  uint32_t *client_memory, *group_memory; /* the row's, as a Content's */
  uint32_t only_group;                    /* the memory of a group that has no parts */
  Tally unlabelled, unowned;
  size_t rows_seen, rows_in_file;
  LIST(uint32_t) copied_rows; /* for a frame, of the columns that are copied */
} Reading;

/* For each file, once the reader has it. */
bool reading_start_file(Reading *reading, Error *error);
/* `is_kept` says whether the row's stored columns are now owed their cells. */
bool reading_add_row(Reading *reading, const Record *row, bool *is_kept, Error *error);
bool reading_end_file(Reading *reading, Error *error);
void reading_destroy(Reading *reading);

#endif
