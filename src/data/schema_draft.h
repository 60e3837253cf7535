/* A schema for the user to complete. It has the names and kinds of the columns, and nothing that
 * came from a row. */
#ifndef HANSA_DATA_SCHEMA_DRAFT_H
#define HANSA_DATA_SCHEMA_DRAFT_H

#include "data/dataset.h"

/* Writes it as STEM.json, or as STEM-2.json and so on where that would replace other text. Gives
 * the path, for memory_free. */
char *schema_draft_write(const Dataset *dataset, const char *stem, Error *error);

#endif
