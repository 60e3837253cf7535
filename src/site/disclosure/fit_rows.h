/* Chooses which of a site's rows a fit may see, so that no coefficient rests on too few of them.
 * Rows are left out, and never changed. They are chosen by their terms and not by their outcome, so
 * the estimates stay unbiased. */
#ifndef HANSA_SITE_DISCLOSURE_FIT_ROWS_H
#define HANSA_SITE_DISCLOSURE_FIT_ROWS_H

#include "site/policy.h"

/* Narrows the job's design rows, and notes that in its `withheld`. An outcome that few rows differ
 * in is refused. */
bool fit_rows_protect(const Policy *policy, SiteJob *job, Error *error);

#endif
