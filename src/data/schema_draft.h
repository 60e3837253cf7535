/* A schema for the user to complete. It has the names and kinds of the columns, and nothing that
 * came from a row. */
#ifndef HANSA_DATA_SCHEMA_DRAFT_H
#define HANSA_DATA_SCHEMA_DRAFT_H

#include "data/dataset.h"

/* Refuses a private run that has no schema. It writes a draft beside `out`, the run's folder, or in
 * the current folder if that is NULL, and fails with its path. */
bool schema_draft_ask(const char *out, const Dataset *dataset, Error *error);

#endif
