/* Gives a host's model a few real rows, on which it can try itself out. */
#ifndef HANSA_PROGRAMS_FACTS_FIRST_ROWS_H
#define HANSA_PROGRAMS_FACTS_FIRST_ROWS_H

#include "data/dataset.h"
#include "lang/lang.h"

/* A function that gives a constant batch of training rows. If they are secret or at sites, the
 * batch has no rows. The data set must last until it is called. */
const Term *first_rows(Builder *builder, Workspace *workspace, const Dataset *dataset,
                       bool are_secret);

#endif
