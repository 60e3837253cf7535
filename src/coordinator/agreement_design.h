/* Brings the sites to one design for a fit: the same columns, levels and event at all of them. */
#ifndef HANSA_COORDINATOR_AGREEMENT_DESIGN_H
#define HANSA_COORDINATOR_AGREEMENT_DESIGN_H

#include "clients/query.h"
#include "data/formula/design.h"

/* Takes a design that has been started, and finishes it. The query's request then carries it, and
 * its data set owns the columns. */
bool design_agree(Query *query, Design *design, Names references, Error *error);
/* Puts a finished design into the query's request. */
bool design_send(Query *query, const Design *design, Error *error);
/* Asks the sites how many rows they have left out, and adds to the query's `withheld`. */
bool design_ask_withheld(Query *query, const Design *design, size_t *left_out, Error *error);

/* Fails, because no site has given a survival curve any events. */
bool design_refuse_curves(const Query *query, Error *error);

#endif
