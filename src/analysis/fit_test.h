/* Tests a fit against a smaller model of the same rows, by the ratio of their likelihoods. */
#ifndef HANSA_ANALYSIS_FIT_TEST_H
#define HANSA_ANALYSIS_FIT_TEST_H

#include "analysis/fit.h"

/* Fits the request's --against, and adds "likelihood_ratio" to the result. */
bool fit_test_against(Fit *fit, const Estimate *whole, json_object *result, Error *error);

#endif
