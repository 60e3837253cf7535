/* A site's verdicts on a fit, beside those of site/policy.h. An owner's approval passes them all.
 */
#ifndef HANSA_SITE_FIT_POLICY_H
#define HANSA_SITE_FIT_POLICY_H

#include "site/policy.h"

/* Refuses a term that could pick rows out as a filter does. The job's frame has been read. */
bool fit_policy_judge_formula(const Policy *policy, const SiteJob *job, Error *error);
/* Refuses a model that is large beside the rows, or in which a few rows outweigh the others. The
 * rows have been encoded. */
bool fit_policy_judge_model(const Policy *policy, const SiteJob *job, Error *error);

#endif
