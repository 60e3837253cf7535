/* Reads a site's rows for a fit, and gives them to its stages. */
#ifndef HANSA_SITE_FIT_H
#define HANSA_SITE_FIT_H

#include "site/policy.h"

/* With no description in the request, the job's design is the site's own, whose columns and levels
 * it can tell. With one, it is the agreed design, and the job gets its permit. */
bool site_fit_read(const Policy *policy, const DataOptions *data,
                   const Wire__ClientRequest *request, SiteJob *job, Error *error);
/* The site as one client of that type. Takes the job. */
Value *site_fit_clients(const Policy *policy, SiteJob *job, const Type *type, Error *error);

#endif
