/* Rewrites the numbers of one group so that a stage can learn no more than its question needs. */
#ifndef HANSA_SITE_DISCLOSURE_SHOWN_NUMBERS_H
#define HANSA_SITE_DISCLOSURE_SHOWN_NUMBERS_H

#include "data/table/observations.h"
#include "service/methods.h"

/* There are at least `least` rows. Where the answer will not be exact, it says why in `withheld`,
 * which is laid out as for WITHHELD. */
bool shown_numbers_replace(const Wire__Question *question, size_t least, Observation *rows,
                           size_t count, int64_t *withheld, Error *error);

#endif
