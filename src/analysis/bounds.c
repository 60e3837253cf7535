#include "analysis/bounds.h"

#include <math.h>
#include <string.h>

static bool from_extremes(Query *query, Error *error) {
  const Value *extremes = query_rows(query, "extremes", NULL, error);
  if (extremes == NULL) return false;
  query->low = *(const double *)extremes->items[0]->data;
  query->high = *(const double *)extremes->items[1]->data;
  return true;
}

/* None of n numbers is more than sqrt(n) deviations from their mean. A group with no rows is NaN,
 * which fmin and fmax pass over. */
static bool from_moments(Query *query, Error *error) {
  const Value *counts = query_rows(query, "count", NULL, error),
              *means = counts != NULL ? query_rows(query, "mean", NULL, error) : NULL,
              *variances = means != NULL ? query_rows(query, "variance", NULL, error) : NULL;
  query->low = query->high = query->spread = NAN;
  for (size_t i = 0; variances != NULL && i < query->group_count; i++) {
    double mean = ((const double *)means->data)[i],
           deviation = sqrt(((const double *)variances->data)[i]),
           reach = deviation * sqrt((double)value_integer(counts, i));
    query->low = fmin(query->low, mean - reach);
    query->high = fmax(query->high, mean + reach);
    query->spread = fmin(query->spread, deviation);
  }
  if (isnan(query->low)) query->low = query->high = 0;
  return variances != NULL;
}

/* To the ends of the sites' smoothed numbers, and then outward to edges that are round. */
static bool narrow(Query *query, Error *error) {
  Query asked = *query;
  memcpy(query->shares, (double[]){0, 1}, 2 * sizeof(double));
  query->share_count = 2;
  const Value *ends = query_rows(query, "quantiles", NULL, error);
  memcpy(query->shares, asked.shares, sizeof asked.shares);
  query->share_count = asked.share_count;
  double low = NAN, high = NAN;
  for (size_t i = 0; ends != NULL && i < ends->count; i++) {
    low = fmin(low, ((const double *)ends->data)[i]);
    high = fmax(high, ((const double *)ends->data)[i]);
  }
  if (!(low < high)) return ends != NULL;
  double bins = (double)query->bins, step = pow(10, floor(log10((high - low) / bins)));
  query->low = floor(low / step) * step;
  query->high = query->low + bins * ceil((high - query->low) / bins / step) * step;
  return true;
}

bool bounds_find(Query *query, bool for_histogram, Error *error) {
  if (!(query->min_rows > 0 ? from_moments : from_extremes)(query, error)) return false;
  if (query->low == query->high) query->high += fmax(1, fabs(query->high));
  if (!(query->low < query->high && isfinite(query->high - query->low)))
    return fail(error, HANSA_DATA_ERROR, "'%s' has no numbers, or they are too far apart",
                query->observations.column);
  return query->min_rows == 0 || !for_histogram || narrow(query, error);
}
