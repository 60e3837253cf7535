/* Remembers what a column's texts were read as, since most columns that are not of measurements
 * have the same few again and again. It gives up on a column whose texts seldom repeat. */
#ifndef HANSA_DATA_CELLS_MEMO_H
#define HANSA_DATA_CELLS_MEMO_H

#include <stdint.h>

#include "base/list.h"

typedef struct {
  uint64_t head, tail; /* the text's first and last bytes, which are all of a short one */
  uint32_t place;      /* of a longer text, in the memo's */
  uint8_t size;        /* 1 + the text's length, or 0 if the entry is free */
  /* The rest is the caller's, and starts as zeros. */
  uint8_t holds, counted, marker;
  double number;
  uint32_t typed, code;
} MemoEntry;

/* Start from {0}. */
typedef struct {
  MemoEntry *entries;
  size_t count, capacity;
  LIST(char) texts;
  size_t offers, hits, failures;
} Memo;

/* NULL if it has none. An entry is valid until the memo next changes. */
MemoEntry *memo_find(Memo *memo, const char *text);
/* Offers a text that it lacks. `entry` is NULL if it is not wanted. Past `most` entries, it starts
 * again. */
bool memo_add(Memo *memo, const char *text, size_t most, MemoEntry **entry, Error *error);
void memo_forget(Memo *memo);
/* Leaves it as {0}. */
void memo_destroy(Memo *memo);

#endif
