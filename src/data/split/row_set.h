/* A set of rows, known by their tags. */
#ifndef HANSA_DATA_SPLIT_ROW_SET_H
#define HANSA_DATA_SPLIT_ROW_SET_H

#include <stdint.h>

#include "base/list.h"

/* Start from {0}, and end with memory_free(tags.items). */
typedef struct RowSet {
  LIST(uint64_t) tags;
} RowSet;

static inline bool row_set_add(RowSet *set, uint64_t tag, Error *error) {
  return list_push(&set->tags, tag, error);
}

/* Sorts the tags, and keeps each once. */
void row_set_close(RowSet *set);
/* Of a set that is closed. */
bool row_set_has(const RowSet *set, uint64_t tag);

#endif
