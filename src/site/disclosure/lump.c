#include "site/disclosure/lump.h"

/* Boyer and Moore's vote finds the value that most rows have, if there is one. */
Lump lump_find(const double *numbers, size_t count) {
  Lump lump = {.is_two_valued = true};
  for (size_t i = 0, lead = 0; i < count; i++) {
    if (lead == 0) lump.value = numbers[i];
    lead = numbers[i] == lump.value ? lead + 1 : lead - 1;
  }
  const double *other = NULL;
  for (const double *number = numbers; number < numbers + count; number++) {
    lump.count += *number == lump.value;
    if (*number == lump.value) continue;
    lump.is_two_valued &= other == NULL || *other == *number;
    other = number;
  }
  lump.exists = lump.is_two_valued || 2 * lump.count > count;
  return lump;
}
