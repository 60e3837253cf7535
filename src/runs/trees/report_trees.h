/* Writes the part of the report that says what a model of trees has learned. It reads no rows. */
#ifndef HANSA_RUNS_TREES_REPORT_TREES_H
#define HANSA_RUNS_TREES_REPORT_TREES_H

#include "base/text.h"
#include "learning/predictor.h"

/* Adds nothing for another kind of model. */
bool report_add_trees(Text *page, const Predictor *predictor, bool is_private, Error *error);

#endif
