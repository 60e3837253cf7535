/* Settles the noise of a private query: who adds it, how much, and what that costs. */
#ifndef HANSA_ANALYSIS_QUERY_NOISE_H
#define HANSA_ANALYSIS_QUERY_NOISE_H

#include "analysis/analysis.h"

/* Refuses flags that the query's privacy has no use for, and settles how its keys are counted. */
bool query_noise_check(Analysis *analysis, Error *error);
/* Comes once the sites are known and the data has been read, and before any question. It charges
 * the ledger, and has the sites say whether they would pay. */
bool query_noise_pay(Analysis *analysis, Error *error);
/* Adds what the epsilon means, in sentences and as members of the result. */
bool query_noise_state(const Analysis *analysis, json_object *root, Text *text, Error *error);

#endif
