/* Describes made-up rows that are like the sites' own, from what the start of a training learns. */
#ifndef HANSA_COORDINATOR_COMPARISON_LIKENESS_H
#define HANSA_COORDINATOR_COMPARISON_LIKENESS_H

#include "coordinator/comparison/site_columns.h"
#include "data/made_up.h"

/* Adds the columns that a job at all the sites could use, and warns of the others. The rows borrow
 * their texts. */
bool likeness_find(SiteColumns *all, MadeUpRows *rows, Error *error);

#endif
