#include "site/disclosure/smoothing.h"

#include <math.h>
#include <string.h>

static double mean_of_band(const double *numbers, size_t count, size_t bands, size_t band) {
  size_t first = band * count / bands, end = (band + 1) * count / bands;
  double mean = 0;
  for (size_t i = first; i < end; i++) mean += numbers[i] / (double)(end - first);
  return mean;
}

static double gap_after(const double *numbers, size_t count, size_t bands, size_t band) {
  return mean_of_band(numbers, count, bands, band + 1) - mean_of_band(numbers, count, bands, band);
}

/* Each band becomes a line through its mean, as steep as the smaller of the two nearest gaps
 * between means allows, so that an outlier bends no other band. Nor may it carry off the rest of
 * its own, so an end band stays within a few such gaps of its neighbour. */
static void smooth_stretch(const double *numbers, size_t count, size_t bands, bool spreads_ends,
                           double *smooth) {
  enum { MOST_GAPS = 3 };
  for (size_t band = 0; band < bands; band++) {
    size_t inner = band == 0 ? 1 : band + 1 == bands ? band - 1 : band;
    double mean = mean_of_band(numbers, count, bands, band), rise = 0;
    if (bands >= 3) {
      double gap = fmin(gap_after(numbers, count, bands, inner - 1),
                        gap_after(numbers, count, bands, inner)),
             beside = mean_of_band(numbers, count, bands, inner);
      mean = fmin(fmax(mean, beside - MOST_GAPS * gap), beside + MOST_GAPS * gap);
      rise = inner == band || spreads_ends ? gap : 0;
    }
    size_t first = band * count / bands, size = (band + 1) * count / bands - first;
    for (size_t i = 0; i < size; i++)
      smooth[first + i] = mean + rise * (((double)i + 0.5) / (double)size - 0.5);
  }
}

static size_t count_ties(const double *numbers, size_t count) {
  size_t ties = 0;
  while (ties < count && numbers[ties] == numbers[0]) ties++;
  return ties;
}

/* A band that was mostly one known value would show the rest, so ties stand apart, and take in any
 * stretch beside them that is too short. */
bool smoothing_apply(const double *numbers, size_t count, Smoothing how, double *smooth) {
  size_t least = how.least > 0 ? how.least : 1;
  bool has_changed = false;
  for (size_t first = 0, end = 0, ties = 0; first < count; first = end = end + ties) {
    while (end < count && (ties = count_ties(numbers + end, count - end)) < least) end += ties;
    if (end == count) ties = 0;
    has_changed |= end > first;
    if (end - first >= least)
      smooth_stretch(numbers + first, end - first, (end - first) / least, how.spreads_ends,
                     smooth + first);
    for (size_t i = first; end - first < least && i < end; i++)
      smooth[i] = numbers[first > 0 ? first - 1 : end];
    memcpy(smooth + end, numbers + end, ties * sizeof *smooth);
  }
  return has_changed;
}

/* As library/statistics/analytics.hansa has it. */
static size_t bin_of(Bins bins, double number) {
  double place = floor((number - (bins.low - 1e-9 * bins.width)) / bins.width);
  return (size_t)fmin(fmax(place, 0), (double)bins.count - 1);
}

bool smoothing_bin(const double *numbers, size_t count, size_t least, Bins bins, size_t *rows,
                   double *smooth) {
  memset(rows, 0, bins.count * sizeof *rows);
  for (size_t i = 0; i < count; i++) rows[bin_of(bins, numbers[i])]++;
  bool is_estimate = false;
  for (size_t first = 0, last = 0, i = 0; first < bins.count; first = ++last) {
    while (last + 1 < bins.count && (rows[last] < least || rows[last + 1] < least)) last++;
    is_estimate |= last > first;
    for (; i < count && bin_of(bins, numbers[i]) <= last; i++) {
      size_t bin = bin_of(bins, smooth[i]);
      bin = bin < first ? first : bin > last ? last : bin;
      smooth[i] = bins.low + ((double)bin + 0.5) * bins.width;
    }
  }
  return is_estimate;
}
