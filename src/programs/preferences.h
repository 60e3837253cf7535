/* Reads what a training's parts say of how it should run, before it is compiled. */
#ifndef HANSA_PROGRAMS_PREFERENCES_H
#define HANSA_PROGRAMS_PREFERENCES_H

#include "programs/task.h"

/* What a model says that matters before the data is read. */
typedef struct {
  bool trains_itself; /* its module is also its algorithm */
  bool reads_cells;   /* see `keeps_cells` in Dataset */
} ModelFacts;

/* Of the model, or of an algorithm that may have one. */
bool preferences_find_model_facts(Types *types, const Parts *parts, PartId id, ModelFacts *facts,
                                  Error *error);
/* The `algorithm` in the model's `defaults`, or an empty name. */
bool preferences_find_algorithm(Types *types, const Parts *parts, Label *name, Error *error);
/* Adds the fields of the algorithm's `lasting` as "name=value", if it has that member. */
bool preferences_describe_lasting(Types *types, const Parts *parts, Text *text, Error *error);
/* Whether a --set, or a default of the task if there is one, changes a setting of the usual
 * optimizer or aggregator. */
bool preferences_find_steps(Types *types, const Parts *parts, const Task *task, bool *sets_steps,
                            Error *error);

#endif
