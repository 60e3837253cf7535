#include "data/groups.h"

bool group_positions(const uint32_t *keys, size_t count, size_t key_count, bool needs_order,
                     Arena *arena, Groups *groups, Error *error) {
  Run *runs = arena_allocate(arena, key_count, sizeof *runs, error);
  if (runs == NULL) return false;
  *groups = (Groups){.runs = runs};
  for (uint32_t first = 0, end = 0; first < count; first = end) {
    while (end < count && keys[end] == keys[first]) end++;
    Run *run = &runs[keys[first]];
    needs_order |= run->count > 0;
    *run = (Run){first, run->count + end - first};
  }
  if (!needs_order) return true;
  groups->order = arena_allocate(arena, count, sizeof *groups->order, error);
  if (groups->order == NULL) return false;
  for (uint32_t key = 0, end = 0; key < key_count; key++) runs[key].first = end += runs[key].count;
  for (size_t i = count; i-- > 0;) groups->order[--runs[keys[i]].first] = (uint32_t)i;
  return true;
}
