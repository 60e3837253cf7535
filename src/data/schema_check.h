/* Finds all that is wrong with a table for a study's schema, by reading it as a private run does.
 */
#ifndef HANSA_DATA_SCHEMA_CHECK_H
#define HANSA_DATA_SCHEMA_CHECK_H

#include "data/options.h"
#include "formats/json.h"

/* Adds to the report its `rows` and `columns`, and `faults`: a list of `file`, `column`, `fault`,
 * `cure` and `flags`. It fails only if the data cannot be read far enough to list them. With no
 * label, every column of the schema is taken as a feature. */
bool schema_check(const DataOptions *options, json_object *report, Error *error);

#endif
