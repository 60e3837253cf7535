/* States a private run's guarantee: in sentences for the user, in run.json, and in the metadata of
 * its weights. */
#ifndef HANSA_LEARNING_PRIVACY_STATEMENT_H
#define HANSA_LEARNING_PRIVACY_STATEMENT_H

#include "learning/protection.h"

/* For memory_free. */
char *privacy_statement(const Protection *protection, Error *error);
/* Adds "privacy" to a run's record. */
bool privacy_record(const Protection *protection, json_object *record, Error *error);
/* All that the model has spent so far, as JSON for json_object_put. */
json_object *privacy_of_model(const Protection *protection, Error *error);

#endif
