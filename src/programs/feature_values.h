/* Bounds the values that each feature has in the training rows, so that a program can size its
 * tensors by them. */
#ifndef HANSA_PROGRAMS_FEATURE_VALUES_H
#define HANSA_PROGRAMS_FEATURE_VALUES_H

#include "data/dataset.h"
#include "lang/lang.h"

/* A function that gives a list with a struct for each feature. `distinct` counts its values, and is
 * -1 if they are many. `has_gaps` says whether it is ever NaN. Where the rows are not here, they
 * are -1 and true. The data set must last until it is called. */
const Term *feature_values(Builder *builder, Workspace *workspace, const Dataset *dataset);

#endif
