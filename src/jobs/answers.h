/* The answers to each query, as JSON and as tables. */
#ifndef HANSA_JOBS_ANSWERS_H
#define HANSA_JOBS_ANSWERS_H

#include "jobs/query.h"

/* Adds a member to `answers` for each group: a number, or a list of objects that each have a "key"
 * and a "count" or a "value". */
bool answers_find(Query *query, const char *name, bool by_keys, json_object *answers, Error *error);
void answers_draw(json_object *answers, bool grouped, Text *text);

#endif
