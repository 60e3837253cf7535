/* Checks that a site spells its levels and classes as a schema does. */
#ifndef HANSA_SITE_SPELLING_CHECK_H
#define HANSA_SITE_SPELLING_CHECK_H

#include "data/table/table.h"
#include "site/policy.h"

/* The words that at least `least` of the cells hold, which are `stride` apart. They live in the
 * arena. The items are NULL after a failure. */
Names spelling_common_words(const Levels *words, const Cell *cells, size_t count, size_t stride,
                            size_t least, Arena *arena, Error *error);

/* The data set has the columns and classes of a schema, or else of a saved model, and the labels
 * are not yet classes. A refusal has both spellings, and so quotes only words that enough rows
 * have. */
bool spelling_check(const Policy *policy, bool is_of_model, const Table *table,
                    const Examples *examples, const Dataset *dataset, Error *error);

#endif
