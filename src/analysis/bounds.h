/* Finds the range in which a histogram or quantiles are looked for, when the user gives none. */
#ifndef HANSA_ANALYSIS_BOUNDS_H
#define HANSA_ANALYSIS_BOUNDS_H

#include "clients/query.h"

/* Sets the query's `low` and `high`. Sites that limit what leaves give no least or greatest value,
 * so the range then comes from sums, and some rows may lie outside a histogram's. */
bool bounds_find(Query *query, bool for_histogram, Error *error);

#endif
