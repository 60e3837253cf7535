/* Finds where the sites' columns differ, and says how to bring them together. */
#ifndef HANSA_COORDINATOR_COMPARISON_DIFFERENCES_H
#define HANSA_COORDINATOR_COMPARISON_DIFFERENCES_H

#include "coordinator/comparison/site_columns.h"

/* Adds `differences` to the result, as docs/data.md describes them. */
bool differences_attach(SiteColumns *all, json_object *result, Error *error);

#endif
