/* Works out the answer to each kind of query, as JSON. */
#ifndef HANSA_ANALYSIS_ANSWERS_H
#define HANSA_ANALYSIS_ANSWERS_H

#include "clients/query.h"

/* Adds a member to `answers` for each group: a number, or a list of objects that each have a "key"
 * and a "count" or a "value". */
bool answers_find(Query *query, const char *name, json_object *answers, Error *error);
/* The same for a query that gives keys, which have been counted. */
bool answers_add_keys(Query *query, KeyCounts counts, bool is_histogram, json_object *answers,
                      Error *error);
/* The library's function behind a query about rows. */
const char *answers_function(const Query *query, const char *name);

#endif
