/* Asks the sites to accept a training before its first round. Each judges the job, checks that its
 * budget pays for all of it, and notes which rows it has, so that it can tell if they change. */
#ifndef HANSA_COORDINATOR_PROPOSAL_H
#define HANSA_COORDINATOR_PROPOSAL_H

#include "runs/run.h"

/* The run has its training program and its request. Sets whether its data set has tests, and what
 * the sites withhold. */
bool proposal_send(Run *run, Error *error);

#endif
