/* Makes the result of `hansa eval`: a task's scores and the model's calibration, as JSON, for all
 * the rows and for each client. */
#ifndef HANSA_LEARNING_EVALUATION_H
#define HANSA_LEARNING_EVALUATION_H

#include "formats/json.h"
#include "learning/scores.h"
#include "programs/scoring_program.h"

/* For the test rows of the predictor, whose model it is. It fills the result. */
bool evaluation_of_rows(const Predictor *predictor, const ScoredModel *model, json_object *result,
                        Error *error);

/* Adds the scores, and then each of the calibration's that has no namesake among them. */
bool evaluation_attach(const Scores *scores, const Value *calibration, const Type *type,
                       json_object *object, Error *error);
/* Of two classes, calibration is about the one that a reader would call a case. This says whether
 * that is the first, from the calibration of all the rows for the second. */
bool evaluation_flips(const Dataset *dataset, const Value *calibration, const Type *type);
/* Names that class, if there are two. */
bool evaluation_attach_event(const Dataset *dataset, bool flips, json_object *object, Error *error);

#endif
