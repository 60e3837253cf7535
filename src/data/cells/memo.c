#include "data/cells/memo.h"

#include <string.h>

/* A short table is read sooner than a memo would pay. */
enum { FIRST_OFFER = 64, MOST_FAILURES = 4, SHORT_BYTES = 16, LONGEST_BYTES = 128 };

static inline uint64_t load(const char *bytes, size_t count) {
  uint64_t word = 0;
  memcpy(&word, bytes, count);
  return word;
}

static inline MemoEntry key_of(const char *text, size_t length) {
  MemoEntry key = {.size = (uint8_t)(length + 1)};
  if (length >= 8)
    key.head = load(text, 8), key.tail = load(text + length - 8, 8);
  else if (length >= 3)
    key.head = load(text, 4), key.tail = load(text + length - 3, 4);
  else if (length >= 1)
    key.head = load(text, 2);
  return key;
}

/* The entry that has the text, or the free one where it belongs. NULL after so many tries that the
 * slow way is faster, so that no choice of texts can make a table slow to read. */
static inline MemoEntry *probe(const Memo *memo, const MemoEntry *key, const char *text) {
  enum { MOST_TRIES = 16 };
  static const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
  size_t length = key->size - 1U;
  uint64_t hash = key->head * odd;
  for (size_t at = 8; at + 8 < length; at += 8)
    hash = (hash ^ hash >> 32 ^ load(text + at, 8)) * odd;
  hash = (hash ^ hash >> 32 ^ key->tail) * odd;
  hash >>= 64 - __builtin_ctzll(memo->capacity);
  for (size_t i = 0; i < MOST_TRIES; i++) {
    MemoEntry *entry = &memo->entries[(hash + i) & (memo->capacity - 1)];
    if (entry->size == 0 ||
        (entry->head == key->head && entry->tail == key->tail && entry->size == key->size &&
         (length <= SHORT_BYTES || memcmp(memo->texts.items + entry->place, text, length) == 0)))
      return entry;
  }
  return NULL;
}

MemoEntry *memo_find(Memo *memo, const char *text) {
  if (memo->count == 0) return NULL;
  size_t length = strlen(text);
  if (length > LONGEST_BYTES) return NULL;
  MemoEntry key = key_of(text, length), *entry = probe(memo, &key, text);
  if (entry == NULL || entry->size == 0) return NULL;
  memo->hits++;
  return entry;
}

/* Where it can afford to, it stays sparse, as a collision costs a mispredicted branch. */
static bool make_room(Memo *memo, size_t most, Error *error) {
  if ((memo->capacity < 256 && 4 * memo->capacity < most ? 8 : 2) * (memo->count + 1) <=
      memo->capacity)
    return true;
  MemoEntry *old = memo->entries;
  size_t old_capacity = memo->capacity, capacity = old_capacity > 0 ? 2 * old_capacity : 8;
  MemoEntry *entries = memory_allocate(capacity, sizeof *entries, error);
  if (entries == NULL) return false;
  memo->entries = entries;
  memo->capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++) {
    const char *text = old[i].size > SHORT_BYTES + 1 ? memo->texts.items + old[i].place : "";
    MemoEntry *entry = old[i].size > 0 ? probe(memo, &old[i], text) : NULL;
    if (entry != NULL) *entry = old[i];
  }
  memory_free(old);
  return true;
}

bool memo_add(Memo *memo, const char *text, size_t most, MemoEntry **entry, Error *error) {
  *entry = NULL;
  if (memo->count >= most) memo_forget(memo);
  if (memo->failures >= MOST_FAILURES || ++memo->offers < FIRST_OFFER) return true;
  size_t length = strlen(text), kept = length > SHORT_BYTES ? length : 0;
  if (length > LONGEST_BYTES) return true;
  if (!make_room(memo, most, error) || !list_reserve(&memo->texts, memo->texts.count + kept, error))
    return false;
  MemoEntry key = key_of(text, length);
  if ((*entry = probe(memo, &key, text)) == NULL) return true;
  key.place = (uint32_t)memo->texts.count;
  if (kept > 0) memcpy(memo->texts.items + key.place, text, kept);
  memo->texts.count += kept;
  memo->count++;
  **entry = key;
  return true;
}

void memo_forget(Memo *memo) {
  if (memo->count == 0) return;
  Memo next = {.offers = memo->offers, .failures = memo->failures + (memo->hits <= memo->count)};
  memo_destroy(memo);
  *memo = next;
}

void memo_destroy(Memo *memo) {
  memory_free(memo->entries);
  memory_free(memo->texts.items);
  *memo = (Memo){0};
}
