/* Compares the lists of columns that the sites have sent, and names any site whose data differs
 * from the others'. */
#ifndef HANSA_COORDINATOR_AGREEMENT_COLUMNS_H
#define HANSA_COORDINATOR_AGREEMENT_COLUMNS_H

#include "clients/query.h"
#include "service/fleet.h"

typedef struct {
  Worker *const *sites;
  json_object *const *items;
  size_t count;
  bool is_for_formula; /* which changes the cures */
} ColumnLists;

/* Sends the query's request to all the sites. Each response is for wire_free. */
Inquiry *column_lists_inquire(Query *query);
/* Gives a site's list, which the arena owns, or else fails as the site did. */
bool column_list_take(const Inquiry *inquiry, Arena *arena, json_object **list, Error *error);
/* Both steps, for all the sites. Refuses sites that read a column in different ways. */
json_object **column_lists_ask(Query *query, Arena *arena, Error *error);
/* Only that check, for a query that has been read. A private one may ask sites nothing exact. */
bool column_lists_check_query(Query *query, Error *error);
/* Sets only the data set's columns. */
bool column_lists_combine_columns(const ColumnLists *lists, Job *job, Dataset *dataset,
                                  Error *error);

/* Sets the data set's format, label and columns, which have no levels and no scaling yet. */
bool column_lists_combine(const ColumnLists *lists, Job *job, bool has_schema, Dataset *dataset,
                          Error *error);
/* Gives a task's plain columns the sources and the shapes that a site has found for them. */
bool column_lists_take_sources(const BatchColumns *found, BatchColumns *batch, Error *error);

#endif
