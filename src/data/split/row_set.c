#include "data/split/row_set.h"

#include <stdlib.h>

static int in_order(const void *first, const void *second) {
  uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
  return (a > b) - (a < b);
}

void row_set_close(RowSet *set) {
  if (set->tags.count == 0) return;
  uint64_t *tags = set->tags.items;
  qsort(tags, set->tags.count, sizeof *tags, in_order);
  size_t kept = 1;
  for (size_t i = 1; i < set->tags.count; i++)
    if (tags[i] != tags[kept - 1]) tags[kept++] = tags[i];
  set->tags.count = kept;
}

bool row_set_has(const RowSet *set, uint64_t tag) {
  return set->tags.count > 0 &&
         bsearch(&tag, set->tags.items, set->tags.count, sizeof tag, in_order) != NULL;
}
