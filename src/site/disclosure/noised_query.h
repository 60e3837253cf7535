/* Judges a query that protects examples. The site's own noise takes the place of its rules on few
 * rows, so no question may go around that noise, and none may fail on some rows and not on others.
 */
#ifndef HANSA_SITE_DISCLOSURE_NOISED_QUERY_H
#define HANSA_SITE_DISCLOSURE_NOISED_QUERY_H

#include "privacy/noise_terms.h"
#include "site/policy.h"

/* Refuses the question, which may be NULL, or says what each call of it costs. No row is read. */
bool noised_query_terms(const Policy *policy, const SiteJob *job, const Wire__Question *question,
                        NoiseTerms *terms, Error *error);
/* Refuses a request for other rows than that question takes. */
bool noised_query_check_request(const Policy *policy, const SiteJob *job,
                                const Wire__ClientRequest *request, const Type *type, Error *error);
/* Says that such a job gets nothing exact. Always false. */
bool noised_query_refuse_exact(const Policy *policy, Error *error);

#endif
