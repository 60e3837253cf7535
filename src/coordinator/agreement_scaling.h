/* Finds the mean and the spread of each column of numbers, over the chosen sites together. */
#ifndef HANSA_COORDINATOR_AGREEMENT_SCALING_H
#define HANSA_COORDINATOR_AGREEMENT_SCALING_H

#include "clients/query.h"

/* The query's request names the draft's columns. Gives them, and any standardised labels, their
 * moments and their scaling. */
bool scaling_agree(Query *query, Dataset *draft, Error *error);

#endif
