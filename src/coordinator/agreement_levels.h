/* Gathers the sites' classes and levels, and refuses sites that spell them differently. Only sums
 * reach the coordinator, so it learns which sets of levels there are, and not who has which. */
#ifndef HANSA_COORDINATOR_AGREEMENT_LEVELS_H
#define HANSA_COORDINATOR_AGREEMENT_LEVELS_H

#include "clients/query.h"

/* The query's request asks for LEVELS of the draft's columns, which it then gives their levels.
 * With `checks_positive`, all sites test the same --positive, and so must spell their labels alike.
 */
bool levels_agree(Query *query, Dataset *draft, bool checks_positive, Error *error);

#endif
