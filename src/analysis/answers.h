/* Works out the answer to each kind of query, as JSON. */
#ifndef HANSA_ANALYSIS_ANSWERS_H
#define HANSA_ANALYSIS_ANSWERS_H

#include "clients/query.h"

/* Adds a member to `answers` for each group: a number, or a list of objects that each have a "key"
 * and a "count" or a "value". */
bool answers_find(Query *query, const char *name, bool by_keys, json_object *answers, Error *error);

#endif
