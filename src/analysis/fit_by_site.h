/* Fits a model to each client's rows alone, and combines the estimates by meta-analysis. */
#ifndef HANSA_ANALYSIS_FIT_BY_SITE_H
#define HANSA_ANALYSIS_FIT_BY_SITE_H

#include "analysis/fit.h"

/* Refuses the flags that do not go with --by-site. */
bool fit_by_site_check(const FitRequest *request, Error *error);
/* Adds "sites" and "meta_analysis" to the result, and says how they were made in its "method". */
bool fit_by_site(Fit *fit, json_object *result, Error *error);

#endif
