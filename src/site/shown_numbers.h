/* Rewrites the numbers of one group so that a stage can learn no more than its question needs. */
#ifndef HANSA_SITE_SHOWN_NUMBERS_H
#define HANSA_SITE_SHOWN_NUMBERS_H

#include "data/observations.h"
#include "service/methods.h"

/* Whether the question's stage gets the true numbers, and clips them to its range. */
bool shown_numbers_are_clipped(const Wire__Question *question);
/* There are at least `least` rows. Sets `is_estimate` if the answer will not be exact. */
bool shown_numbers_replace(const Wire__Question *question, size_t least, Observation *rows,
                           size_t count, int64_t *is_estimate, Error *error);

#endif
