/* The data that a site or a rank holds, read as each recipe asks, and kept for the next. */
#ifndef HANSA_JOBS_HOLDINGS_H
#define HANSA_JOBS_HOLDINGS_H

#include <pthread.h>

#include "base/digest.h"
#include "data/observations.h"
#include "jobs/job.h"
#include "service/methods.h"

/* Reference counted. */
typedef struct {
  atomic_size_t references;
  Digest key;
  Options options;
  Dataset *dataset;
  Observations observations;
} Holding;

/* Thread-safe. Set the first four members. */
typedef struct {
  Job *job;              /* at a site, its options are the site's own */
  const char *site_name; /* NULL at a rank, which does whatever rank 0 says */
  bool is_strict;        /* the coordinator may not choose rows or columns */
  pthread_mutex_t lock;
  Holding *last;
} Holdings;

void holdings_destroy(Holdings *holdings);

/* With `outlines`, the recipe's kind is passed over, and the data is surveyed. */
Holding *holdings_get(Holdings *holdings, const Wire__Recipe *recipe, bool outlines, Error *error);
/* Accepts NULL. */
void holding_release(Holding *holding);

static inline bool recipe_trains(const Wire__Recipe *recipe) {
  return (unsigned)recipe->kind <= WIRE__RECIPE__KIND__TEST;
}

static inline bool recipe_observes(const Wire__Recipe *recipe) {
  return recipe->kind == WIRE__RECIPE__KIND__ROWS || recipe->kind == WIRE__RECIPE__KIND__KEYS ||
         recipe->kind == WIRE__RECIPE__KIND__KEY_FACTS;
}

#endif
