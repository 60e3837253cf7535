/* Asks the sites how many training rows they have of each class, in all. */
#ifndef HANSA_COORDINATOR_CLASS_ROWS_H
#define HANSA_COORDINATOR_CLASS_ROWS_H

#include "data/dataset.h"
#include "jobs/execution.h"
#include "jobs/flags.h"

/* The data set is the one that the sites have agreed on, and its arena owns the counts. */
const double *class_rows_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                             Error *error);

#endif
