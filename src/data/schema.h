/* A data set's description: how rows become features and labels, as JSON. See docs/data.md. */
#ifndef HANSA_DATA_SCHEMA_H
#define HANSA_DATA_SCHEMA_H

#include "data/dataset.h"

/* Sets the data set's description. */
bool schema_describe(Dataset *dataset, Error *error);
/* Checks a description, and from it fills an empty data set's example, task, label, classes,
   format and the columns that are in use. The data set's arena keeps a reference to it. */
bool schema_read(struct json_object *description, Dataset *dataset, Error *error);

#endif
