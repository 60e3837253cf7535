#include "data/levels.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/cells/number.h"
#include "data/cells/unicode.h"

enum { CACHED_NUMBERS = 1 << 21 };

typedef struct {
  uint32_t code;
  char text[];
} Level;

bool levels_find(const Levels *levels, const char *text, size_t length, uint32_t *code) {
  const Level *level = map_get_bytes(&levels->by_text, text, length);
  if (level != NULL) *code = level->code;
  return level != NULL;
}

bool levels_add(Levels *levels, const char *text, size_t length, uint32_t *code, Error *error) {
  if (levels_find(levels, text, length, code)) return true;
  Level *level = arena_allocate(levels->arena, 1, sizeof *level + length + 1, error);
  if (level == NULL) return false;
  *code = level->code = (uint32_t)levels->texts.count;
  memcpy(level->text, text, length);
  return list_push(&levels->texts, level->text, error) &&
         map_put_bytes(&levels->by_text, level->text, length, level, error);
}

bool levels_add_number(Levels *levels, double number, uint32_t *code, Error *error) {
  bool small = number >= 0 && number < CACHED_NUMBERS && number == (int32_t)number;
  size_t slot = small ? (size_t)(int32_t)number : 0;
  if (small && slot < levels->by_number.count && levels->by_number.items[slot] != 0) {
    *code = levels->by_number.items[slot] - 1;
    return true;
  }
  Spelling spelling = number_spell(number);
  if (!levels_add(levels, spelling.text, strlen(spelling.text), code, error)) return false;
  if (!small) return true;
  while (levels->by_number.count <= slot)
    if (!list_push(&levels->by_number, 0, error)) return false;
  levels->by_number.items[slot] = *code + 1;
  return true;
}

/* 0 unless the text is digits, perhaps after a minus. */
static size_t whole_length(const char *text) {
  size_t sign = text[0] == '-', length = sign;
  while (text[length] >= '0' && text[length] <= '9') length++;
  return length > sign && text[length] == '\0' ? length : 0;
}

int compare_ids(const char *a, const char *b) {
  size_t a_length = whole_length(a), b_length = whole_length(b);
  if ((a_length == 0) != (b_length == 0)) return a_length == 0 ? 1 : -1;
  if (a_length == 0) return strcmp(a, b);
  if ((*a == '-') != (*b == '-')) return *a == '-' ? -1 : 1;
  int order = a_length != b_length ? (a_length < b_length ? -1 : 1) : strcmp(a, b);
  return *a == '-' ? -order : order;
}

static int compare_entries(const void *a, const void *b) {
  return compare_ids(*(const char *const *)a, *(const char *const *)b);
}

bool levels_sort(const Levels *levels, uint32_t *places, const char *const **sorted, size_t *count,
                 Error *error) {
  const char **texts = arena_allocate(levels->arena, levels->texts.count, sizeof *texts, error);
  if (texts == NULL) return false;
  size_t used = 0, ordered = 1;
  for (size_t code = 0; code < levels->texts.count; code++) {
    if (places[code] != 0) texts[used++] = levels->texts.items[code];
    places[code] = NO_LEVEL;
  }
  while (ordered < used && compare_ids(texts[ordered - 1], texts[ordered]) < 0) ordered++;
  if (ordered < used) qsort(texts, used, sizeof *texts, compare_entries);
  for (uint32_t place = 0; place < used; place++)
    places[((const Level *)(texts[place] - offsetof(Level, text)))->code] = place;
  *sorted = texts;
  *count = used;
  return true;
}

void level_drop_zeros(char *text) {
  char *kept = text;
  for (bool is_last = strchr(text, '.') == NULL; !is_last;) {
    size_t length = strcspn(text, "/");
    is_last = text[length] == '\0';
    text[length] = '\0';
    size_t whole = numeral_whole_length(text), size = whole > 0 ? whole : length;
    memmove(kept, text, size);
    kept += size;
    *kept++ = is_last ? '\0' : '/';
    text += length + 1;
  }
}

bool levels_hold_codes(Names levels, bool *has_codes, Error *error) {
  Arena arena = {0};
  Levels stems = {.arena = &arena};
  bool ok = true;
  *has_codes = false;
  for (size_t i = 0; ok && !*has_codes && i < levels.count; i++) {
    const char *text = levels.items[i];
    size_t length = strlen(text), before = stems.texts.count;
    *has_codes = numeral_is_code(text) || word_is_code(text);
    if (*has_codes || (numeral_whole_length(text) == 0 && !numeral_needs_every_digit(text)))
      continue;
    while (text[length - 1] == '0') length--;
    ok = levels_add(&stems, text, length, &(uint32_t){0}, error);
    *has_codes = ok && stems.texts.count == before;
  }
  levels_destroy(&stems);
  arena_destroy(&arena);
  return ok;
}

/* What a text shares with its other spellings, in `space`. */
static const char *loosen(const char *text, Matching matching, bool drops_zeros, Text *space,
                          Error *error) {
  double number;
  DecimalMark mark;
  if (matching == MATCH_VALUES) {
    bool is_number = number_parse_formatted(text, &number, &mark) && fabs(number) <= FLT_MAX;
    space->count = 0;
    text_add(space, "%s", is_number ? number_spell(number_as_written((float)number)).text : text);
    return space->failed ? text_finish(space, error) : space->items;
  }
  if (unicode_fold_case(text, space, error) == NULL) return NULL;
  if (drops_zeros) level_drop_zeros(space->items);
  return space->items;
}

/* Some texts, and the place among the known ones that each stands for. */
typedef struct {
  Levels texts;
  LIST(uint32_t) places;
} Index;

/* The first text to have a spelling keeps it. */
static bool index_add(Index *index, const char *text, size_t place, Error *error) {
  uint32_t code;
  return text != NULL && levels_add(&index->texts, text, strlen(text), &code, error) &&
         (code < index->places.count || list_push(&index->places, (uint32_t)place, error));
}

static uint32_t index_find(const Index *index, const char *text) {
  uint32_t code;
  return index->places.count > 0 && levels_find(&index->texts, text, strlen(text), &code)
             ? index->places.items[code]
             : NO_LEVEL;
}

uint32_t *levels_match(const Levels *levels, Names known, Matching matching, const char **unknown,
                       Arena *arena, Error *error) {
  Index index = {.texts.arena = arena};
  Text space = {0};
  uint32_t *places = arena_allocate(arena, levels->texts.count, sizeof *places, error);
  bool are_whole = true, has_codes = false,
       ok = places != NULL && levels_hold_codes(known, &has_codes, error);
  for (size_t i = 0; ok && i < known.count; i++) {
    ok = index_add(&index, known.items[i], i, error);
    are_whole &= !numeral_needs_every_digit(known.items[i]);
  }
  for (size_t i = 0; ok && i < known.count; i++)
    if (matching == MATCH_SPELLINGS || strchr(known.items[i], '.') != NULL)
      ok = index_add(&index,
                     loosen(known.items[i], matching, are_whole || !has_codes, &space, error), i,
                     error);
  *unknown = NULL;
  for (size_t i = levels->texts.count; ok && i-- > 0;) {
    const char *text = levels->texts.items[i], *loose;
    if ((places[i] = index_find(&index, text)) != NO_LEVEL) continue;
    ok = (loose = loosen(text, matching, are_whole || !has_codes, &space, error)) != NULL;
    if (!ok) break;
    places[i] = index_find(&index, loose);
    /* Beside fractions, 250.00 and 250.0 are two codes. */
    if (places[i] != NO_LEVEL && matching == MATCH_SPELLINGS && !are_whole &&
        numeral_whole_length(text) > 0 && numeral_whole_length(known.items[places[i]]) > 0)
      places[i] = NO_LEVEL;
    if (places[i] == NO_LEVEL) *unknown = text;
  }
  levels_destroy(&index.texts);
  memory_free(index.places.items);
  memory_free(space.items);
  return ok ? places : NULL;
}

void levels_destroy(Levels *levels) {
  memory_free(levels->texts.items);
  memory_free(levels->by_number.items);
  map_destroy(&levels->by_text);
  *levels = (Levels){.arena = levels->arena};
}

Listing list_names(const char *const *names, size_t count) {
  Listing listing = {""};
  size_t used = 0, shown = 0, room = sizeof listing.text - 40;
  for (; shown < count && used + strlen(names[shown]) < room; shown++)
    used += (size_t)sprintf(listing.text + used, "%s'%s'", shown > 0 ? ", " : "", names[shown]);
  if (shown < count)
    sprintf(listing.text + used, shown > 0 ? " and %zu more" : "%zu in all", count - shown);
  return listing;
}

const char **spell_numbers(size_t count, Arena *arena, Error *error) {
  size_t width = (size_t)snprintf(NULL, 0, "%zu", count) + 1;
  const char **texts = arena_allocate(arena, count, sizeof *texts, error);
  char *digits = arena_allocate(arena, count, width, error);
  if (texts == NULL || digits == NULL) return NULL;
  for (size_t i = 0; i < count; i++)
    snprintf((char *)(texts[i] = digits + i * width), width, "%zu", i);
  return texts;
}
