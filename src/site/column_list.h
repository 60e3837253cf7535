/* Makes what a site sends while the sites agree on their columns. The first message has only names
 * and kinds. Levels and sums follow, through aggregations. */
#ifndef HANSA_SITE_COLUMN_LIST_H
#define HANSA_SITE_COLUMN_LIST_H

#include "site/site_job.h"
#include "values/value.h"

/* As JSON, for memory_free. A data set with a public schema gives only its description. */
char *column_list_write(const SiteJob *job, Error *error);

/* These three take a job that was read for statistics, and a request of their kind. */
Value *column_list_tallies(const Dataset *dataset, const Wire__ClientRequest *request,
                           Error *error);
Value *column_list_levels(const SiteJob *job, const Wire__ClientRequest *request, Error *error);
Value *column_list_level_facts(const SiteJob *job, const Wire__ClientRequest *request,
                               Error *error);

#endif
