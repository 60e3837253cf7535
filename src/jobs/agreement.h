/* How sites come to one description of their data: the same columns, categories and scaling. */
#ifndef HANSA_JOBS_AGREEMENT_H
#define HANSA_JOBS_AGREEMENT_H

#include "jobs/execution.h"

/* Gives a data set whose clients are the sites, and which has no rows. */
Dataset *agreement_reach(Job *job, DataPrivacy privacy, Execution *execution, Error *error);

#endif
