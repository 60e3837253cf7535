/* Makes a fit, and gathers all that it found as JSON, which docs/statistics.md describes. */
#ifndef HANSA_ANALYSIS_FIT_RESULT_H
#define HANSA_ANALYSIS_FIT_RESULT_H

#include "analysis/fit.h"

/* `result` gets what the command prints, and `model` what else a prediction needs. */
bool fit_gather(Fit *fit, json_object *result, json_object *model, Error *error);
/* Adds "coefficients", with a member for each vector of the estimate's `coefficients`. */
bool fit_attach_coefficients(const Fit *fit, const Estimate *estimate, json_object *parent,
                             Error *error);
/* Adds a sentence to the result's "notes". */
bool fit_add_note(json_object *result, Error *error, const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds the item at that place in each of an object's lists, under the list's name. */
bool fit_attach_items(json_object *entry, json_object *vectors, size_t place, Error *error);

#endif
