/* Compares the lists of columns that the sites have sent, and names any site whose data differs
 * from the others'. */
#ifndef HANSA_COORDINATOR_AGREEMENT_COLUMNS_H
#define HANSA_COORDINATOR_AGREEMENT_COLUMNS_H

#include "jobs/job.h"
#include "service/fleet.h"

typedef struct {
  Worker *const *sites;
  json_object *const *column_lists;
  size_t count;
} ColumnLists;

/* Sets the data set's format, label and columns, which have no levels and no scaling yet. */
bool column_lists_combine(const ColumnLists *column_lists, Job *job, Dataset *dataset,
                          Error *error);

#endif
