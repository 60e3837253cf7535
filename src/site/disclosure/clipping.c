#include "site/disclosure/clipping.h"

#include <math.h>

#include "site/disclosure/lump.h"

/* No row of a band is further from its mean than the root of their squared deviations. That is
 * rounded up, so the outermost value hardly shows in which bounds count as near. A bound past the
 * band's inner edge clips all of it, and so is safe. */
static bool flatten_near_bound(double *band, size_t size, double inner_low, double inner_high,
                               const double bounds[2]) {
  if (band[0] == band[size - 1]) return false;
  double mean = 0, squares = 0;
  for (size_t i = 0; i < size; i++) mean += band[i] / (double)size;
  for (size_t i = 0; i < size; i++) squares += (band[i] - mean) * (band[i] - mean);
  double reach = exp2(ceil(log2(sqrt(squares)))),
         from = fmax(fmax(mean - reach, inner_low), band[0] >= 0 ? 0 : -INFINITY),
         to = fmin(mean + reach, inner_high);
  if (!(from < bounds[0] && bounds[0] < to) && !(from < bounds[1] && bounds[1] < to)) return false;
  for (size_t i = 0; i < size; i++) band[i] = mean;
  return true;
}

/* The rows that a narrow range leaves as they are must not be few either. */
static bool clip_few_within(double *numbers, size_t count, size_t least, double low, double high) {
  Lump lump = lump_find(numbers, count);
  double usual = lump.exists ? lump.value : low;
  size_t within = 0;
  for (size_t i = 0; i < count; i++)
    within += low <= numbers[i] && numbers[i] <= high && numbers[i] != usual;
  if (within == 0 || within >= least) return false;
  for (size_t i = 0; i < count; i++)
    if (low <= numbers[i] && numbers[i] <= high) numbers[i] = usual;
  return true;
}

bool clipping_prepare(double *numbers, size_t count, size_t least, double low, double high) {
  const double bounds[] = {low, high};
  size_t bands = count / least, first_size = count / bands, last = (bands - 1) * count / bands;
  bool has_changed = flatten_near_bound(numbers, first_size, -INFINITY,
                                        bands > 1 ? numbers[first_size - 1] : INFINITY, bounds);
  if (bands > 1)
    has_changed |=
        flatten_near_bound(numbers + last, count - last, numbers[last], INFINITY, bounds);
  return clip_few_within(numbers, count, least, low, high) || has_changed;
}
