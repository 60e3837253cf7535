/* Tells a model and an algorithm which columns the features come from. */
#ifndef HANSA_PROGRAMS_FACTS_FEATURE_FACTS_H
#define HANSA_PROGRAMS_FACTS_FEATURE_FACTS_H

#include "data/dataset.h"
#include "lang/lang.h"

/* A struct of `are_cells`, and of functions that docs/library.md describes. They work only when
 * called, since there may be millions of features. The data set must last until then. */
const Term *feature_facts(Builder *builder, Workspace *workspace, const Dataset *dataset);

/* Whether each feature comes from a category. It is in the builder's arena, or NULL on failure. */
const bool *feature_mark_categories(Builder *builder, const Dataset *dataset);
/* A constant tensor. A list with an item for each feature would be slow to compile. */
const Term *feature_vector(Builder *builder, Workspace *workspace, DType dtype, const void *numbers,
                           size_t count);

#endif
