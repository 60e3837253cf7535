/* Reads what a training's parts say of how it should run, before it is compiled. */
#ifndef HANSA_PROGRAMS_PREFERENCES_H
#define HANSA_PROGRAMS_PREFERENCES_H

#include "programs/task.h"

/* The `algorithm` in the model's `defaults`, or an empty name. */
bool preferences_find_algorithm(Types *types, const Parts *parts, Label *name, Error *error);
/* Whether a --set, or a default of the task if there is one, changes a setting of the usual
 * optimizer or aggregator. */
bool preferences_find_steps(Types *types, const Parts *parts, const Task *task, bool *sets_steps,
                            Error *error);

#endif
