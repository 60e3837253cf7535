/* Gives a fit's predictions for new rows, by library/statistics/prediction.hansa. */
#ifndef HANSA_ANALYSIS_FIT_PREDICTOR_H
#define HANSA_ANALYSIS_FIT_PREDICTOR_H

#include "data/formula/design_rows.h"
#include "formats/json.h"
#include "types/type.h"

/* In the order in which the library gives them. */
enum { PREDICTED_MEAN, PREDICTED_LOW, PREDICTED_HIGH, PREDICTED_LINEAR, PREDICTED_COUNT };

/* For a row that has a missing value, all the numbers are NaN. */
typedef bool PredictionVisitor(void *state, size_t row, const double numbers[PREDICTED_COUNT],
                               Error *error);

/* Visits each of the frame's rows in order. `result` and `model` are as fit_gather gave them, and
 * the rows are encoded. */
bool fit_predict(Types *types, json_object *result, json_object *model, const DesignRows *rows,
                 PredictionVisitor *visit, void *state, Error *error);

#endif
