/* Counts keys that a schema lists. They are public, so they need no lookup table and no threshold:
 * the query becomes a count of the rows, with a group for each key in each of its own groups. */
#ifndef HANSA_ANALYSIS_LISTED_KEYS_H
#define HANSA_ANALYSIS_LISTED_KEYS_H

#include "clients/query.h"

/* Set the keys, and end with flags_destroy(&flags). */
typedef struct {
  Names keys;
  /* What the query was. */
  QueryOptions options;
  Names groups;
  Flags flags; /* of the count, which the sites are sent */
} ListedKeys;

/* Whether a query whose groups are known can be asked in this way. */
bool listed_keys_fit(const ListedKeys *listed, const Query *query);
/* Turns the query into that count, before its data is read. */
bool listed_keys_begin(ListedKeys *listed, Query *query, Error *error);
/* Asks for the count, and turns the query back. */
bool listed_keys_count(const ListedKeys *listed, Query *query, KeyCounts *counts, Error *error);

#endif
