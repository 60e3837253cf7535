/* Notices a column of numbers in which one value stands out, such as a flag that is mostly 0. A sum
 * of it is then really a count, or a sum, of the few rows that differ. */
#ifndef HANSA_SITE_DISCLOSURE_LUMP_H
#define HANSA_SITE_DISCLOSURE_LUMP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  bool exists;        /* most rows have the value, or there is only one other */
  bool is_two_valued; /* so that a sum also counts the rows that have it */
  double value;
  size_t count; /* of the rows that have it */
} Lump;

Lump lump_find(const double *numbers, size_t count);

#endif
