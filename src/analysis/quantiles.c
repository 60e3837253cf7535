#include "analysis/quantiles.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

double quantile_round_found(double value) {
  return isfinite(value) ? fabs(value) < 1e-280 ? 0 : strtod(number_spell(value).text, NULL)
                         : value;
}

double quantile_round_estimate(double value, double spread) {
  if (value == 0 || !isfinite(value)) return value;
  double more = spread > 0 ? floor(log10(fabs(value))) - floor(log10(spread / 20)) + 1 : 14;
  char text[40];
  snprintf(text, sizeof text, "%.*g", (int)fmin(fmax(more, 3), 14), value);
  return strtod(text, NULL);
}

bool quantile_is_known(const Query *query, double rows, double share) {
  double outermost = (double)(query->min_rows * query->execution->sites.count) / 2;
  return fmin(share, 1 - share) * rows >= fmin(outermost, rows / 2) && share > 0 && share < 1;
}
