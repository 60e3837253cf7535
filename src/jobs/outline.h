/* What a site says of its data before any computation: names and kinds, and no number from a row.
 */
#ifndef HANSA_JOBS_OUTLINE_H
#define HANSA_JOBS_OUTLINE_H

#include "data/dataset.h"
#include "service/methods.h"
#include "values/value.h"

/* As JSON, for memory_free. A data set with a public schema gives only its description. */
char *outline_write(const Dataset *dataset, bool asks_for_classes, Error *error);

/* A column's kind in an outline. */
#define KIND_NUMBER "number"
#define KIND_CATEGORY "category"
#define KIND_EMPTY "empty"

/* The layout of the vector that a site makes for TALLIES: a count and a sum for the label, and then
 * for each column that is named. */
static inline size_t tallies_count(size_t column_count) { return 2 * (1 + column_count); }

/* These three take a site's surveyed data, and a recipe of their kind. */
Value *outline_tallies(const Dataset *dataset, const Wire__Recipe *recipe, Error *error);
/* A key's group is 0 for a class, and else the place of its column's name, counting from 1. */
Value *outline_levels(const Dataset *dataset, const Wire__Recipe *recipe, Error *error);
Value *outline_level_facts(const Dataset *dataset, Error *error);

#endif
