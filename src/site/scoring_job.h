/* Reads the rows on which a site scores a saved model, and presents them to the stages that do. */
#ifndef HANSA_SITE_SCORING_JOB_H
#define HANSA_SITE_SCORING_JOB_H

#include "site/policy.h"

/* `trained` is the training that made the model, read again, if the site has the same rows for it.
 * `took_part` says whether there was one here. */
typedef struct {
  bool took_part;
  const SiteJob *trained;
} History;

/* Sets the job's data set, whose `test` has the rows to score, and its remarks. */
bool scoring_job_read(const Policy *policy, const Wire__ClientRequest *request, History history,
                      DataOptions data, SiteLimits *site, SiteJob *job, Error *error);
/* The site's one client, of that type, for such a job or for a fit. Takes the job. */
Value *scoring_job_resolve(const Policy *policy, SiteJob *job, const Type *type, Error *error);

#endif
