/* Writes the part of the report that says how good the final model is on the test rows. */
#ifndef HANSA_RUNS_REPORT_MODEL_H
#define HANSA_RUNS_REPORT_MODEL_H

#include "base/text.h"
#include "learning/predictor.h"

bool report_add_model(Text *page, const Predictor *predictor, Error *error);

#endif
