/* Refuses sites that read a column in different ways: in other units, or with a marker such as NA
 * for a word at some and a gap at others. */
#ifndef HANSA_COORDINATOR_AGREEMENT_READINGS_H
#define HANSA_COORDINATOR_AGREEMENT_READINGS_H

#include "clients/query.h"

/* There is a column list from each of the query's sites. */
bool readings_compare(Query *query, json_object *const *lists, Error *error);

#endif
