#include "site/disclosure/time_bands.h"

#include <math.h>

/* Whether at least `least` times equal the one at that place. */
static bool is_common(const double *times, size_t count, size_t at, size_t least) {
  size_t first = at;
  while (first > 0 && at - first + 1 < least && times[first - 1] == times[at]) first--;
  return first + least <= count && times[first + least - 1] == times[at];
}

bool times_are_common(const double *times, size_t count, size_t least) {
  for (size_t i = 0; i < count; i++)
    if ((i == 0 || times[i] != times[i - 1]) && !is_common(times, count, i, least)) return false;
  return true;
}

/* The nearest number from low to high that is a multiple of a step. The step is 1, 2 or 5 times a
 * power of ten, and the largest such that is at most `widest`. */
static double round_within(double time, double low, double high, double widest) {
  double exponent = floor(log10(widest)), power = pow(10, fabs(exponent));
  double up = exponent < 0 ? power : 1, down = exponent < 0 ? 1 : power;
  double digit = widest * up / down, step = digit >= 5 ? 5 : digit >= 2 ? 2 : 1;
  double scale = up / down / step;
  double steps = fmin(fmax(round(time * scale), ceil(low * scale)), floor(high * scale));
  return isfinite(steps) ? steps * step * down / up : 0;
}

/* A fifth of the band at each end has no say, so that its least and greatest times do not show. A
 * step that was much finer than the gaps between its times would show how many rows have each. */
static double middle_of(const double *band, size_t count) {
  size_t first = count / 5;
  while (first > 0 && band[first] == band[count - 1 - first]) first--;
  size_t last = count - 1 - first;
  double mean = 0, width = band[last] - band[first], gap = width;
  for (size_t i = first; i <= last; i++) {
    mean += band[i] / (double)(last + 1 - first);
    if (i > first && band[i] > band[i - 1]) gap = fmin(gap, band[i] - band[i - 1]);
  }
  return round_within(mean, band[first], band[last], fmax(width / 3, gap));
}

void times_band(const double *times, size_t count, size_t least, double *banded) {
  for (size_t first = 0, end; first < count; first = end) {
    end = first + least + (first == count / least / 2 * least ? count % least : 0);
    size_t middle = (first + end - 1) / 2;
    double time = is_common(times, count, middle, least) ? times[middle]
                                                         : middle_of(times + first, end - first);
    for (size_t i = first; i < end; i++) banded[i] = time;
  }
}

void times_enter_early(double *entries, const double *exits, size_t count, size_t least) {
  for (size_t first = 0, end; first < count; first = end) {
    for (end = first; end < count && entries[end] == entries[first];) end++;
    if (entries[first] < exits[first > least ? first - least : 0]) continue;
    for (size_t i = first; i < end; i++)
      entries[i] = first > 0 ? entries[first - 1] : exits[0] > 0 ? 0 : -1;
  }
}
