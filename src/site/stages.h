/* Builds a job's stages with the site's own library. A permit lists their digests, and the site
 * runs no other program on the job's rows. A permit is a string value, as service/host.h says. */
#ifndef HANSA_SITE_STAGES_H
#define HANSA_SITE_STAGES_H

#include "site/policy.h"

/* Also judges the training, whose rows have been read. */
Value *stages_permit_training(const Policy *policy, const SiteJob *job,
                              const Wire__ClientRequest *request, Error *error);
/* For one of the library's queries on clients of that type, or with NULL for their plain total. */
Value *stages_permit_scoring(const Policy *policy, const SiteJob *job,
                             const Wire__ClientRequest *request, Error *error);
Value *stages_permit_query(const Policy *policy, const SiteJob *job, const Wire__Question *question,
                           const Type *type, Error *error);
/* For a fit whose design has been agreed. */
Value *stages_permit_fit(const Policy *policy, const SiteJob *job, size_t capacity, Error *error);
/* The job that it is for, which is empty at a site that trusts its coordinator. */
JobDigests stages_job(const Value *permit);
/* Refuses a program that the permit does not list. NULL lists none. */
bool stages_check(const Value *permit, const Digest *program, Error *error);

#endif
