/* Keeps of a quantile that a search has found only the digits that mean something. */
#ifndef HANSA_ANALYSIS_QUANTILES_H
#define HANSA_ANALYSIS_QUANTILES_H

#include "clients/query.h"

/* The search ends a rounding away from the value, and takes the tiniest numbers for 0. */
double quantile_round_found(double value);
/* An estimate has three digits, or more where the numbers lie close together. */
double quantile_round_estimate(double value, double spread);
/* Each site's outermost range of numbers is only a mean, so a quantile among those is not known. */
bool quantile_is_known(const Query *query, double rows, double share);

#endif
