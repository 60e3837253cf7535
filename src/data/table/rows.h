/* Adds the rows of a table to the examples. Each cell that may become a feature is kept in four
 * bytes. */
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
  Tally unlabelled, unowned;
  size_t rows_seen, rows_in_file;
  /* For a frame: the stored columns that are read cell by cell, and the rows to copy of the others.
   */
  LIST(size_t) parsed_slots;
  LIST(uint32_t) copied_rows;
} Reading;

/* For each file, once the reader has it. */
bool reading_start_file(Reading *reading, Error *error);
bool reading_add_row(Reading *reading, const Record *row, Error *error);
bool reading_end_file(Reading *reading, Error *error);
void reading_destroy(Reading *reading);

#endif
