/* Bounds the number of different values that each feature has, so that a program can size its
 * tensors by that. */
#ifndef HANSA_PROGRAMS_DISTINCT_VALUES_H
#define HANSA_PROGRAMS_DISTINCT_VALUES_H

#include "data/dataset.h"
#include "lang/lang.h"

enum { MOST_DISTINCT_VALUES = 128 };

/* A function that gives a list with a count for each feature, among the training rows. The count is
 * -1 past that limit, and where the rows are not here. The data set must last until it is called. */
const Term *distinct_values(Builder *builder, Workspace *workspace, const Dataset *dataset);

#endif
