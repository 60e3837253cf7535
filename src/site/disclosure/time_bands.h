/* Replaces a site's times of events, censorings or entries with stand-ins for a survival curve.
 *
 * The sorted times are cut into bands of the fewest rows that may leave, and the middle one takes
 * the remainder. So the bands' sizes follow from the total alone, and no choice of groups or filter
 * gives two sets of counts whose difference is that of a few rows. Each band has one round time
 * near its middle, which is too coarse for a difference of two answers to give a time back. The
 * stand-ins are spread between those times, or over a round width if there is only one band, and
 * follow from nothing else. */
#ifndef HANSA_SITE_DISCLOSURE_TIME_BANDS_H
#define HANSA_SITE_DISCLOSURE_TIME_BANDS_H

#include <stdbool.h>
#include <stddef.h>

/* Whether at least `least` of the sorted times are equal to each. */
bool times_are_common(const double *times, size_t count, size_t least);
/* `count` is at least `least`. The stand-ins are sorted too. Gives the last band's own time, which
 * its later rows may pass. */
double times_band(const double *times, size_t count, size_t least, double *banded);
/* Takes the sorted stand-ins for one group. An entry that comes so late that fewer than `least`
 * rows would be left at risk before it joins the one before, or moves to before any exit. */
void times_enter_early(double *entries, const double *exits, size_t count, size_t least);

#endif
