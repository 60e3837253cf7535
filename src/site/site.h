/* The host behind `hansa serve` and each rank: what it holds, what it refuses, and what it logs. */
#ifndef HANSA_SITE_SITE_H
#define HANSA_SITE_SITE_H

#include "jobs/job.h"
#include "service/host.h"
#include "site/budget.h"
#include "site/job_cache.h"

/* It must not move. Start from {0}. */
typedef struct {
  Host host;
  Policy policy;
  Roster *roster, own_roster; /* the second if nothing is pinned */
  Arena arena;
  const char *memory_folder;
  JobCache jobs;
  SiteBudget budget;
} Site;

/* Each must be destroyed even if it fails. The first is a plain worker if there is no --data, and
 * has the roster of its credentials, or NULL. */
bool site_start(Site *site, Job *serve, const SiteOptions *options, Roster *roster, Error *error);
void site_start_rank(Site *site, Job *serve);
void site_destroy(Site *site);

#endif
