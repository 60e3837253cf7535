/* Puts a training to the sites before its first round. Each judges the job, checks that its budget
 * pays for all of it, and notes which rows it has, so that it can tell if they change. */
#ifndef HANSA_JOBS_PROPOSAL_H
#define HANSA_JOBS_PROPOSAL_H

#include "jobs/trainer.h"

/* The trainer has its learner and its recipe. Sets whether its data set has tests, and what the
 * sites withhold. */
bool proposal_send(Trainer *trainer, Error *error);

#endif
