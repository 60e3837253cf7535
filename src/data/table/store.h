/* Keeps the cells of the columns that may become features or labels: each in four bytes, or for a
 * frame in eight. */
#ifndef HANSA_DATA_TABLE_STORE_H
#define HANSA_DATA_TABLE_STORE_H

#include "data/table/table.h"

typedef struct {
  const char *text;
  const char *what, *detail; /* the end of the message */
  bool is_real;              /* it cannot stand for a missing value */
} CellFault;

/* Adds a fault of the reader's line, with the flag that would make such a cell missing, unless
 * `has_one` says that there has been one. */
bool store_fault(CellReader *reader, const TableColumn *column, bool *has_one, CellFault fault,
                 Error *error);

bool store_cell(CellReader *reader, TableColumn *column, const Content *content, Cell *cell,
                Error *error);

typedef LIST(Record) KeptRows;

/* Reads the rows' cells of one lane's columns, and touches no other column. They go to the
 * request's frame or, if it has none, to their places in `cells`, which has a row for each. */
bool store_lane(CellReader *reader, const Table *table, size_t lane, const KeptRows *rows,
                Cell *cells, Error *error);

#endif
