/* The host behind `hansa serve` and each rank: what it holds, what it refuses, and what it logs. */
#ifndef HANSA_SITE_SITE_H
#define HANSA_SITE_SITE_H

#include "jobs/job.h"
#include "programs/attached_parameters.h"
#include "service/service.h"
#include "site/joining/peers.h"
#include "site/records/recorder.h"

/* It must not move. Start from {0}. */
typedef struct {
  Host host;
  Policy policy;
  Roster *roster, own_roster; /* the second if nothing is pinned */
  Arena arena;
  const char *memory_folder;
  JobCache jobs;
  SiteBudget budget;
  Recorder recorder;
  AttachedParameters lent;        /* the frozen weights that are attached to its job */
  atomic_bool has_taken_own_code; /* it has accepted a job that could have frozen weights */
  int running;  /* a file that shows that, if it is above 0. See site_status_begin */
  Peers *peers; /* at a site of a hub, where `roster` holds only its demands; else NULL */
} Site;

/* Each must be destroyed even if it fails. The first is a plain worker if there is no --data, and
 * has the roster of its credentials, or the peers that its hub names, or neither. */
bool site_start(Site *site, Job *serve, const SiteOptions *options, Roster *roster, Peers *peers,
                Error *error);
void site_start_rank(Site *site, Job *serve);
void site_destroy(Site *site);

/* Has the site's service answer a call, and logs it. If the reply is CODE_UNAPPROVED, it gives the
 * digest of the job that waits. */
Digest site_handle(Site *site, Service *service, Incoming *incoming, Reply *reply);

#endif
