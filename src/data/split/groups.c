#include "data/split/groups.h"

bool group_positions(const uint32_t *keys, size_t count, size_t key_count, bool needs_order,
                     Arena *arena, Groups *groups, Error *error) {
  RowRange *ranges = arena_allocate(arena, key_count, sizeof *ranges, error);
  if (ranges == NULL) return false;
  *groups = (Groups){.ranges = ranges};
  for (uint32_t first = 0, end = 0; first < count; first = end) {
    while (end < count && keys[end] == keys[first]) end++;
    RowRange *range = &ranges[keys[first]];
    needs_order |= range->count > 0;
    *range = (RowRange){first, range->count + end - first};
  }
  if (!needs_order) return true;
  groups->order = arena_allocate(arena, count, sizeof *groups->order, error);
  if (groups->order == NULL) return false;
  for (uint32_t key = 0, end = 0; key < key_count; key++)
    ranges[key].first = end += ranges[key].count;
  for (size_t i = count; i-- > 0;) groups->order[--ranges[keys[i]].first] = (uint32_t)i;
  return true;
}
