/* Replaces a site's numbers with stand-ins for histograms and quantiles. The stand-ins follow from
 * the means of bands of sorted numbers alone, so no choice of bins or quantiles can reach a row. */
#ifndef HANSA_SITE_DISCLOSURE_SMOOTHING_H
#define HANSA_SITE_DISCLOSURE_SMOOTHING_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  size_t least;      /* the shortest band */
  bool spreads_ends; /* else the outermost bands are flat, and stay well within the extremes */
} Smoothing;

/* The numbers are sorted, and make at least one band. A value that a band's worth of rows share is
 * kept as it is. Gives whether any is not. */
bool smoothing_apply(const double *numbers, size_t count, Smoothing how, double *smooth);

/* Equal bins, of which the end ones take what lies beyond them. */
typedef struct {
  double low, width;
  size_t count;
} Bins;

/* Moves each stand-in to the middle of a bin. No row crosses an edge that has `least` rows in the
 * bin on each side of it, so a bin between two such edges has its true count. Gives whether any
 * edge is not of that kind. `rows` is room for a count for each bin. */
bool smoothing_bin(const double *numbers, size_t count, size_t least, Bins bins, size_t *rows,
                   double *smooth);

#endif
