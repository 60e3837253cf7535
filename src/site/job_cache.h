/* Reads the data that a site or a rank holds as each job asks, and keeps the last for its next
 * call. */
#ifndef HANSA_SITE_JOB_CACHE_H
#define HANSA_SITE_JOB_CACHE_H

#include <pthread.h>

#include "site/offers.h"

/* Thread-safe. Set the first two members, and at a site the third. */
typedef struct {
  const Policy *policy;
  pthread_mutex_t lock;
  const char *memory_folder; /* at a site */
  Offers offers;
  SiteJob *last;
} JobCache;

void job_cache_destroy(JobCache *cache);

/* What the request's kind needs the rows for. */
Use client_request_use(const Wire__ClientRequest *request);
/* Gives a job that the policy has passed. A column list is always read afresh. */
SiteJob *job_cache_get(JobCache *cache, const Wire__ClientRequest *request, Use use, Error *error);
/* Accepts NULL. */
void site_job_release(SiteJob *job);

#endif
