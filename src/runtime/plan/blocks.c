#include "runtime/plan/blocks.h"

#include <stdint.h>
#include <string.h>

static Extent remove_hole(Blocks *blocks, size_t index) {
  Extent *holes = blocks->holes.items, hole = holes[index];
  memmove(holes + index, holes + index + 1, (--blocks->holes.count - index) * sizeof hole);
  return hole;
}

static size_t grow(Blocks *blocks, size_t byte_count) {
  size_t offset = blocks->byte_count;
  for (size_t i = blocks->holes.count; i-- > 0;)
    if (blocks->holes.items[i].offset + blocks->holes.items[i].byte_count == offset) {
      offset = remove_hole(blocks, i).offset;
      break;
    }
  /* A sum that overflows becomes a size that the allocator refuses, and stays so. */
  if (blocks->byte_count == SIZE_MAX ||
      __builtin_add_overflow(offset, byte_count, &blocks->byte_count))
    blocks->byte_count = SIZE_MAX;
  return offset;
}

/* Of equal holes it takes the latest, which is the likeliest to be in the cache. */
size_t blocks_take(Blocks *blocks, size_t byte_count) {
  if (byte_count == 0) return 0;
  Extent *best = NULL;
  for (size_t i = blocks->holes.count; i-- > 0;) {
    Extent *hole = &blocks->holes.items[i];
    if (hole->byte_count == byte_count) return remove_hole(blocks, i).offset;
    if (hole->byte_count > byte_count && (best == NULL || hole->byte_count < best->byte_count))
      best = hole;
  }
  if (best == NULL) return grow(blocks, byte_count);
  best->offset += byte_count;
  best->byte_count -= byte_count;
  return best->offset - byte_count;
}

bool blocks_free(Blocks *blocks, Extent block, Error *error) {
  if (block.byte_count == 0) return true;
  for (size_t i = blocks->holes.count; i-- > 0;) {
    Extent hole = blocks->holes.items[i];
    if (hole.offset + hole.byte_count == block.offset)
      block.offset = hole.offset;
    else if (block.offset + block.byte_count != hole.offset)
      continue;
    block.byte_count += remove_hole(blocks, i).byte_count;
  }
  return list_push(&blocks->holes, block, error);
}
