/* Writes and reads a data set's description: the JSON that says how a user's row becomes a row of a
 * batch. A run saves it, so that new data is encoded as the training data was. */
#ifndef HANSA_DATA_DESCRIPTION_H
#define HANSA_DATA_DESCRIPTION_H

#include "data/dataset.h"

/* Sets the data set's description. */
bool description_write(Dataset *dataset, Error *error);
/* Checks a description, and from it fills an empty data set's task, batch, layout, label, format
 * and the columns that are in use. The data set's arena keeps a reference to it. */
bool description_read(struct json_object *description, Dataset *dataset, Error *error);

/* The same description in the current version, for json_object_put. */
struct json_object *description_migrate(struct json_object *description, Error *error);

/* Whether it is of a table that was read by the rules before version 3: numerals that were levels
 * went by their value, case counted, and `a!=x` matched a missing cell. */
bool description_has_earlier_rules(const struct json_object *description);

#endif
