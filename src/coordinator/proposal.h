/* Asks the sites to accept a training before its first round. Each judges the job, checks that its
 * budget pays for all of it, and notes which rows it has, so that it can tell if they change. A
 * query that they will charge for is proposed too. */
#ifndef HANSA_COORDINATOR_PROPOSAL_H
#define HANSA_COORDINATOR_PROPOSAL_H

#include "privacy/spending.h"
#include "service/methods.h"
#include "service/sites.h"

typedef struct {
  const Wire__ClientRequest *request;
  bool has_begun; /* the sites must know the run already */
  /* What the rounds to come will charge to each example. NULL if they protect no examples, which is
   * all that a site's budget pays for. */
  const Spending *planned;
  /* In place of those two, the questions of a query that protects examples. */
  Wire__Question **questions;
  size_t question_count;
} Proposal;

bool proposal_send(Sites *sites, const Proposal *proposal, Error *error);

#endif
