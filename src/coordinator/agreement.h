/* Brings all the sites to one description of their data, with the same columns, levels and scaling.
 */
#ifndef HANSA_COORDINATOR_AGREEMENT_H
#define HANSA_COORDINATOR_AGREEMENT_H

#include "jobs/execution.h"

/* Gives a data set whose clients are the sites, and which has no rows. */
Dataset *agreement_reach(Job *job, DataPrivacy privacy, Execution *execution, Error *error);

#endif
