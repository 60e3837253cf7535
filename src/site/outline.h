/* What a site says of its data before any computation: names and kinds, and no number from a row.
 */
#ifndef HANSA_SITE_OUTLINE_H
#define HANSA_SITE_OUTLINE_H

#include "site/site_job.h"
#include "values/value.h"

/* As JSON, for memory_free. A data set with a public schema gives only its description. */
char *outline_write(const SiteJob *job, Error *error);

/* These three take a job that was read for statistics, and a recipe of their kind. */
Value *outline_tallies(const Dataset *dataset, const Wire__Recipe *recipe, Error *error);
Value *outline_levels(const SiteJob *job, const Wire__Recipe *recipe, Error *error);
Value *outline_level_facts(const SiteJob *job, const Wire__Recipe *recipe, Error *error);

#endif
