/* Brings all the sites to one description of their data, with the same columns, levels and scaling.
 */
#ifndef HANSA_COORDINATOR_AGREEMENT_H
#define HANSA_COORDINATOR_AGREEMENT_H

#include "jobs/execution.h"
#include "jobs/train_request.h"

/* Gives a data set whose clients are the sites, and which has no rows. The request's data options
 * have the task's columns and the privacy. */
Dataset *agreement_reach(Job *job, Execution *execution, const Flags *flags,
                         const TrainRequest *request, Error *error);

#endif
