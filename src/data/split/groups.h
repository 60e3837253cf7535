/* Sorts positions into groups by a small integer key, in linear time. */
#ifndef HANSA_DATA_SPLIT_GROUPS_H
#define HANSA_DATA_SPLIT_GROUPS_H

#include "data/dataset.h"

typedef struct {
  uint32_t *order;  /* the positions, with each key's in their first order */
  RowRange *ranges; /* each key's part of `order` */
} Groups;

/* Keys are below key_count. Unless `needs_order`, the order is left NULL when each key's positions
   are together already. */
bool group_positions(const uint32_t *keys, size_t count, size_t key_count, bool needs_order,
                     Arena *arena, Groups *groups, Error *error);

#endif
