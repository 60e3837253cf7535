/* Asks the sites what they have kept back from a query or a training, and puts that into sentences
 * for the user. */
#ifndef HANSA_COORDINATOR_WITHHELD_H
#define HANSA_COORDINATOR_WITHHELD_H

#include "clients/query.h"

/* Adds a sentence to the query's list. */
bool withheld_add(Query *query, Error *error, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same for "For 'a', 'b': " and then the sentence, in which a "#" stands for the fewest rows.
 */
bool withheld_add_of_columns(Query *query, Names columns, const char *sentence, Error *error);
/* Asks the sites about the query's last question, and adds what they say. Sets whether they have
 * withheld all their rows. */
bool withheld_ask(Query *query, bool *is_all, Error *error);
/* The same for a training, whose request the query has. Sets whether any site will score a model.
 */
bool withheld_ask_of_training(Query *query, const Dataset *dataset, bool *has_test, Error *error);

/* Adds "withheld" to a result, unless the list is NULL. */
bool withheld_attach(json_object *withheld, json_object *result, Error *error);

#endif
