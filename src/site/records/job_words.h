/* Says what a job is in plain words, for a site's owner. */
#ifndef HANSA_SITE_RECORDS_JOB_WORDS_H
#define HANSA_SITE_RECORDS_JOB_WORDS_H

#include "site/policy.h"

/* Adds "command" and "flags", which need only the request. */
bool job_words_attach_flags(const Wire__ClientRequest *request, json_object *object, Error *error);
/* Adds "asks", "columns", "takes_new_columns", "rows" and "leaves". The job's settings have been
 * merged, and its rows need not have been read. */
bool job_words_attach(const Policy *policy, const SiteJob *job, const Wire__ClientRequest *request,
                      Names offered, json_object *object, Error *error);

#endif
