/* Prepares numbers for a sum that clips them to a range. Clipping a few rows would show them beside
 * the same sum with another range, and moving a bound until nothing is clipped would find the
 * greatest. So near a bound, the outermost rows all stand at their mean. */
#ifndef HANSA_SITE_DISCLOSURE_CLIPPING_H
#define HANSA_SITE_DISCLOSURE_CLIPPING_H

#include <stdbool.h>
#include <stddef.h>

/* The numbers are sorted, and are at least `least`. Gives whether it has changed any. */
bool clipping_prepare(double *numbers, size_t count, size_t least, double low, double high);

#endif
