/* Bounds the values that each feature has in the training rows, so that a program can size its
 * tensors by them. */
#ifndef HANSA_PROGRAMS_FACTS_FEATURE_VALUES_H
#define HANSA_PROGRAMS_FACTS_FEATURE_VALUES_H

#include "data/dataset.h"
#include "lang/lang.h"

/* A function that sorts the features that are numbers into groups, and gives a list of those. A
 * group has its features' `places`, their number of `distinct` values, which is -1 for many, and
 * whether each `has_gaps`. Where the rows are not here, those are -1 and true. The data set must
 * last until it is called. */
const Term *feature_values(Builder *builder, Workspace *workspace, const Dataset *dataset);

#endif
