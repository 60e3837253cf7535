/* Works out the three queries about several columns. Each gives the JSON that docs/analytics.md
 * describes, for json_object_put. */
#ifndef HANSA_ANALYSIS_TABULATION_ANSWERS_H
#define HANSA_ANALYSIS_TABULATION_ANSWERS_H

#include "analysis/tabulation/tabulator.h"

#define CHI_SQUARED_TEST "chi-squared"
#define YATES_TEST "chi-squared (Yates)"
#define FISHER_TEST "Fisher's exact"

/* Below this expected count, the chi-squared distribution is a poor guide. */
enum { LEAST_EXPECTED = 5 };

json_object *describe_answer(Tabulator *tabulator, Error *error);
json_object *crosstab_answer(Tabulator *tabulator, Error *error);
json_object *correlation_answer(Tabulator *tabulator, Error *error);

#endif
