/* Tells a model and an algorithm which columns the features come from. */
#ifndef HANSA_PROGRAMS_FEATURE_FACTS_H
#define HANSA_PROGRAMS_FEATURE_FACTS_H

#include "data/dataset.h"
#include "lang/lang.h"

/* A struct of `are_cells`, and of functions that docs/library.md describes. They work only when
 * called, since there may be millions of features. The data set must last until then. */
const Term *feature_facts(Builder *builder, Workspace *workspace, const Dataset *dataset);

#endif
