/* Gives each column that is read its convention, and changes that to fit what a reading has found:
 * see convention.h. */
#ifndef HANSA_DATA_TABLE_SETTLE_H
#define HANSA_DATA_TABLE_SETTLE_H

#include "data/table/table.h"

/* Lists the table's sources, once it is planned. */
bool table_start_readers(const DataRequest *request, const Dataset *dataset, Table *table,
                         Error *error);
/* Takes what a file says of its columns' types. Gives whether earlier files must be read again. */
bool table_take_types(Table *table, const TableFile *file);
/* After a reading. Sets `is_stale` if the table must be read again. */
bool table_settle(const DataRequest *request, Table *table, bool *is_stale, Error *error);
/* After the last reading: says what was decided, and adds the faults of dates. */
bool table_report_conventions(const DataRequest *request, Table *table, Error *error);

#endif
