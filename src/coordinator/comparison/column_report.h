/* Writes the sites' columns, and where they differ, as one object. docs/data.md describes it. */
#ifndef HANSA_COORDINATOR_COMPARISON_COLUMN_REPORT_H
#define HANSA_COORDINATOR_COMPARISON_COLUMN_REPORT_H

#include "coordinator/comparison/site_columns.h"

bool column_report_attach(SiteColumns *all, json_object *result, Error *error);

#endif
