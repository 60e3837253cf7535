/* Decides what a training takes from the description of the run that it starts from or resumes. It
 * keeps the features, and the labels too unless the flags ask for others. */
#ifndef HANSA_DATA_INHERITANCE_H
#define HANSA_DATA_INHERITANCE_H

#include "data/dataset.h"

/* Whether the features that the earlier data set describes could come from such data. */
bool inheritance_suits(const Dataset *earlier, const DataOptions *options, bool is_table);
/* Whether the flags ask for its labels, as its task took them. */
bool inheritance_has_labels(const Dataset *earlier, const DataOptions *options);
/* Turns the earlier data set into the start of the new one, and fits the options to it. */
void inheritance_take(Dataset *dataset, DataOptions *options);

#endif
