/* Statistics of all the clients' rows, from summaries that each works out alone. */
#ifndef HANSA_DATA_STATISTICS_H
#define HANSA_DATA_STATISTICS_H

#include "base/threads/pool.h"
#include "data/moments.h"

typedef struct {
  size_t client_count, width;
  /* Adds one client's rows to `width` summaries that start at zero. */
  void (*summarise)(const void *context, size_t client, Moments *summaries);
  const void *context;
  Pool *pool; /* optional: several clients are then summarised at once */
} Summaries;

/* Writes `width` moments, by running library/statistics/statistics.hansa. */
bool statistics_pool(const Summaries *summaries, Moments *pooled, Error *error);

#endif
