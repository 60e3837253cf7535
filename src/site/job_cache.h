/* Reads the data that a site or a rank holds as each job asks, and keeps the last for its next
 * call. */
#ifndef HANSA_SITE_JOB_CACHE_H
#define HANSA_SITE_JOB_CACHE_H

#include <pthread.h>

#include "site/offers.h"

/* What a request was resolved to. Every stage of one call sends the same request. */
typedef struct {
  Digest request;
  const Type *type;
  Value *clients, *permit; /* the second may be NULL */
} Resolution;

/* Thread-safe. Set the first two members, and at a site the third. */
typedef struct {
  const Policy *policy;
  pthread_mutex_t lock;
  const char *memory_folder; /* at a site */
  Offers offers;
  SiteJob *last;
  Resolution resolution; /* of that job's last query */
} JobCache;

void job_cache_destroy(JobCache *cache);

/* What the request's kind needs the rows for. */
Use client_request_use(const Wire__ClientRequest *request);
/* Gives a job that the policy has passed. A column list is always read afresh. */
SiteJob *job_cache_get(JobCache *cache, const Wire__ClientRequest *request, Use use, Error *error);
/* Sets the digest, and the two values if that request and type are the last that were kept. */
bool job_cache_recall(JobCache *cache, const Wire__ClientRequest *request, Resolution *resolution,
                      Error *error);
/* Retains its values, unless another job has been read since. */
void job_cache_keep(JobCache *cache, const SiteJob *job, const Resolution *resolution);
/* Accepts NULL. */
void site_job_release(SiteJob *job);

#endif
