/* Leaves out each client in turn, fits the model to the others, and scores it on that one. */
#ifndef HANSA_ANALYSIS_FIT_LEAVE_ONE_OUT_H
#define HANSA_ANALYSIS_FIT_LEAVE_ONE_OUT_H

#include "analysis/fit.h"

/* Refuses too few clients or too many, which is worth knowing before the first fit. */
bool fit_check_leaving_out(const Fit *fit, Error *error);
/* Adds "leave_one_out" to the result, and to its "withheld". */
bool fit_leave_each_out(Fit *fit, json_object *result, Error *error);

#endif
