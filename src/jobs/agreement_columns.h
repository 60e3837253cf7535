/* Compares the sites' outlines, and names a site whose data is not like the others'. */
#ifndef HANSA_JOBS_AGREEMENT_COLUMNS_H
#define HANSA_JOBS_AGREEMENT_COLUMNS_H

#include "jobs/job.h"
#include "service/fleet.h"

typedef struct {
  Worker *const *sites;
  json_object *const *outlines;
  size_t count;
} Outlines;

/* Sets the data set's format, label and columns, which have no levels and no scaling yet. */
bool outlines_combine(const Outlines *outlines, Job *job, Dataset *dataset, Error *error);

#endif
