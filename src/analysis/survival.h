/* Answers `hansa analyze survival`. Its curves are made as a fit is, from a design that has the
 * groups as its strata. */
#ifndef HANSA_ANALYSIS_SURVIVAL_H
#define HANSA_ANALYSIS_SURVIVAL_H

#include "analysis/fit.h"

/* The fit's query is open. Adds the members that docs/analytics.md describes to `answer`. */
bool survival_estimate(Fit *fit, const QueryOptions *options, json_object *answer, Error *error);

#endif
