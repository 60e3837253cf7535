#include "base/list.h"

#include <string.h>

bool list_grow(void *items_address, size_t *capacity, size_t wanted, size_t size, Error *error) {
  if (wanted <= *capacity) return true;
  size_t grown = *capacity + *capacity / 2 + 8;
  if (grown < wanted) grown = wanted;
  void *items;
  memcpy(&items, items_address, sizeof items);
  items = memory_resize(items, grown, size, error);
  if (items == NULL) return false;
  memcpy(items_address, &items, sizeof items);
  *capacity = grown;
  return true;
}
