/* Asks the sites how many training rows they have of each class, or about how many rows, in all. */
#ifndef HANSA_COORDINATOR_CLASS_ROWS_H
#define HANSA_COORDINATOR_CLASS_ROWS_H

#include "data/dataset.h"
#include "jobs/execution.h"
#include "jobs/flags.h"

/* The data set is the one that the sites have agreed on, and its arena owns the counts. */
const double *class_rows_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                             Error *error);
/* A little more than the rows of all the sites, or 0 if some site has not said. */
bool row_bound_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                   double *bound, Error *error);

#endif
