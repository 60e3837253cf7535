/* What `hansa compare` does with saved fits: it tabulates their AIC, and tests each against the
 * largest of the others that is nested in it. */
#ifndef HANSA_COMMANDS_COMPARE_FITS_H
#define HANSA_COMMANDS_COMPARE_FITS_H

#include "jobs/job.h"

/* If none of the folders holds a fit, it does nothing but say so. `output` is a page, or NULL. */
bool compare_if_fits(Job *job, Names folders, const char *output, bool *are_fits, Error *error);

#endif
