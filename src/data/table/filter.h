/* Tests a table's cells as --where asks. */
#ifndef HANSA_DATA_TABLE_FILTER_H
#define HANSA_DATA_TABLE_FILTER_H

#include "data/cells/condition.h"
#include "data/table/cell_reader.h"

typedef struct {
  const char *typed;
  Condition condition;
  bool is_date, has_time; /* its value, whose days are then the condition's number */
  ColumnReader reader;
  size_t refused;
} Filter;

typedef enum { FILTER_FAILS, FILTER_PASSES, FILTER_CANNOT_TELL } FilterVerdict;

/* `test` is what follows the column's name in `typed`. */
bool filter_parse(const DataRequest *request, const char *typed, const char *test, bool holds_codes,
                  Filter *filter, Error *error);
/* A missing cell passes only a test for it, such as =NA. */
FilterVerdict filter_judge(const Filter *filter, const CellReader *reader, const Content *cell);

#endif
