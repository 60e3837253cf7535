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

/* Times thin out as their rows run out, so rows are spaced as those of an exponential distribution
 * are. Even spacing would cut the tails short, which inflates a log-rank test by a fifth. */
static double depth_of(double place, size_t count) {
  return -log1p(-(place + 0.5) / (double)count);
}

/* All that leaves of a band. Its time belongs to the depths from `from` to `to`. */
typedef struct {
  size_t first, end;
  double time, from, to;
} Band;

static Band band_at(const double *times, size_t count, size_t least, size_t first) {
  size_t end = first + least + (first == count / least / 2 * least ? count % least : 0),
         middle = (first + end - 1) / 2;
  if (is_common(times, count, middle, least))
    return (Band){first, end, times[middle], depth_of((double)first, count),
                  depth_of((double)(end - 1), count)};
  double centre = depth_of((double)(first + end - 1) / 2, count);
  return (Band){first, end, middle_of(times + first, end - first), centre, centre};
}

/* On the line through two bands, with no more digits than it needs. */
static double along(Band low, Band high, double depth) {
  double gap = high.time - low.time, slack = gap / 100,
         time = low.time + gap * (depth - low.to) / (high.from - low.to);
  return gap > 0 ? round_within(time, time - slack, time + slack, slack) : low.time;
}

static double stand_in(const Band *before, Band own, const Band *after, double depth) {
  if ((depth >= own.from && depth <= own.to) || (before == NULL && after == NULL)) return own.time;
  if (before != NULL && (depth < own.from || after == NULL)) return along(*before, own, depth);
  double time = along(own, *after, depth);
  /* The earliest times crowd together, and never pass 0. */
  return depth < own.from && own.time >= 0 ? fmax(time, along((Band){0}, own, depth)) : time;
}

/* A band with no neighbours has nothing to show how far its times spread. So it also gives the
 * width of its middle three fifths, as roughly as its time. */
static void spread_alone(const double *times, size_t count, double middle, double *banded) {
  size_t first = count / 5, last = count - 1 - first;
  double width = times[last] - times[first], half = (double)count / 2,
         gap = width > 0 ? round_within(width, 0, INFINITY, width / 2) / (double)(last - first) : 0;
  for (size_t i = 0; i < count; i++) {
    double place = (double)i + 0.5 - half,
           own = place < 0 && middle >= 0 ? fmin(gap, middle / half) : gap;
    banded[i] = own > 0 ? round_within(middle + place * own, -INFINITY, INFINITY, own / 4) : middle;
  }
}

double times_band(const double *times, size_t count, size_t least, double *banded) {
  Band before = {0}, own = band_at(times, count, least, 0);
  bool is_alone = own.end == count && own.from == own.to && count > 1;
  if (is_alone) spread_alone(times, count, own.time, banded);
  for (bool is_last = is_alone; !is_last;) {
    is_last = own.end == count;
    Band after = is_last ? own : band_at(times, count, least, own.end);
    for (size_t i = own.first; i < own.end; i++) {
      double time = stand_in(own.first > 0 ? &before : NULL, own, is_last ? NULL : &after,
                             depth_of((double)i, count));
      banded[i] = i > 0 ? fmax(time, banded[i - 1]) : time;
    }
    before = own, own = after;
  }
  return own.time;
}

void times_enter_early(double *entries, const double *exits, size_t count, size_t least) {
  for (size_t first = 0, end; first < count; first = end) {
    for (end = first; end < count && entries[end] == entries[first];) end++;
    if (entries[first] < exits[first > least ? first - least : 0]) continue;
    for (size_t i = first; i < end; i++)
      entries[i] = first > 0 ? entries[first - 1] : exits[0] > 0 ? 0 : -1;
  }
}
