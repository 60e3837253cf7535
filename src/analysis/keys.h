/* Counts the keys or groups of a query. Each site has joined its own spellings that differ only in
 * case, and this joins those of different sites. */
#ifndef HANSA_ANALYSIS_KEYS_H
#define HANSA_ANALYSIS_KEYS_H

#include "clients/query.h"

/* As query_keys. */
bool keys_find(Query *query, bool with_key, bool noised, KeyCounts *counts, Error *error);
/* By group, and then by key. */
void keys_sort_by_name(KeyCounts counts);

#endif
