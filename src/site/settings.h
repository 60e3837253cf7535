/* Decides whose flags count, where a site and its caller both give some. */
#ifndef HANSA_SITE_SETTINGS_H
#define HANSA_SITE_SETTINGS_H

#include "site/policy.h"

/* Fills the job's two sets of flags and their requests, its task, its counts of filters and its
 * digest. Call settings_destroy whether or not it succeeds. */
bool settings_merge(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                    Error *error);
void settings_destroy(SiteJob *job);
/* Whether --offer-where lists it. Spaces do not count. */
bool settings_offer_filter(const Policy *policy, const char *filter);
/* The one of those columns that the filter tests, or NULL. */
const char *settings_filter_column(const char *filter, Names columns);

#endif
