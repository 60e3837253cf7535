/* Notices a table that has no header. */
#ifndef HANSA_DATA_RECORDS_FIRST_ROW_H
#define HANSA_DATA_RECORDS_FIRST_ROW_H

#include "data/records/records.h"

/* How many records are enough to judge by. */
enum { FIRST_ROW_SAMPLE = 200 };

/* Whether the first of the records is like those below it, and so does not hold names. */
bool first_row_is_data(const Records *records);

#endif
