/* Chooses what a survival curve may see of a site's rows, so that no count of events or of
 * censorings that leaves, or that follows from two answers, rests on too few rows. */
#ifndef HANSA_SITE_DISCLOSURE_FOLLOW_UP_H
#define HANSA_SITE_DISCLOSURE_FOLLOW_UP_H

#include "site/policy.h"

/* Narrows the job's design rows. It leaves out each group that has too few events or censorings,
 * and enough other rows to hide how many. The job's `withheld` notes that. Those that the
 * log-rank test still needs stay, with a `told_time` of NaN. */
bool follow_up_choose_rows(const Policy *policy, SiteJob *job, Error *error);
/* Once the rows are encoded, gives them the stand-ins that a curve counts: see time_bands.h. */
bool follow_up_band_times(const Policy *policy, SiteJob *job, Error *error);

#endif
