/* The host behind `hansa serve` and each rank: what it holds, what it refuses, and what it logs. */
#ifndef HANSA_JOBS_SITE_H
#define HANSA_JOBS_SITE_H

#include "jobs/holdings.h"
#include "jobs/job.h"
#include "jobs/site_budget.h"
#include "service/host.h"

/* It must not move. Start from {0}. */
typedef struct {
  Host host;
  Job *job;
  Roster own_roster; /* if nothing is pinned */
  Arena arena;
  const char *memory_folder;
  Holdings holdings;
  SiteBudget budget;
} Site;

/* Each must be destroyed even if it fails. The first is a plain worker if there is no --data, and
 * has the roster of its credentials, or NULL. */
bool site_start(Site *site, Job *job, Roster *roster, Error *error);
void site_start_rank(Site *site, Job *job);
void site_destroy(Site *site);

/* A line of the log, with the time. */
void site_log(Job *job, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
