/* What `hansa predict` does with a saved fit. */
#ifndef HANSA_COMMANDS_PREDICT_FIT_H
#define HANSA_COMMANDS_PREDICT_FIT_H

#include "runs/saved_fit.h"

/* Gives a line for each row of the flags' DATA, or writes them to `output` unless that is NULL. */
bool predict_by_fit(Job *job, SavedFit *fit, const Flags *flags, const char *output, Error *error);

#endif
