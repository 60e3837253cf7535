/* Puts a problem that a statistic has found, such as separation, into words that name its terms. */
#ifndef HANSA_ANALYSIS_FIT_PROBLEM_H
#define HANSA_ANALYSIS_FIT_PROBLEM_H

#include "data/formula/design.h"
#include "formats/json.h"

/* `problem` has a `cause` and a `cure`, in which TERMS and OUTCOME stand for their names. `blamed`
 * has a number for each coefficient: 0, or the sign in which it runs away. */
bool fit_problem_describe(const Design *design, json_object *problem, json_object *blamed,
                          Error *described, Error *error);

#endif
