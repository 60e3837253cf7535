#include "data/table/observations.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/digest.h"

/* A long text is cut, and ends in a digest of the whole, so that it stays apart from the others. */
static bool add_level(const Observations *observations, Levels *levels, const char *text,
                      size_t length, uint32_t *code, Error *error) {
  enum { DIGITS = 16, ENDING = DIGITS + sizeof "..." - 1 };
  if (length <= observations->longest) return levels_add(levels, text, length, code, error);
  size_t kept = observations->longest > ENDING ? observations->longest - ENDING : 0;
  while (kept > 0 && (text[kept] & 0xC0) == 0x80) kept--;
  Text cut = {0};
  text_add(&cut, "%.*s...%.*s", (int)kept, text, DIGITS, digest_bytes(text, length).text);
  char *key = text_finish(&cut, error);
  bool ok = key != NULL && levels_add(levels, key, strlen(key), code, error);
  memory_free(key);
  return ok;
}

static bool find_level(const Observations *observations, Levels *levels, const char *text,
                       uint32_t *memory, uint32_t *code, Error *error) {
  if (memory != NULL && *memory > 0) return *code = *memory - 1, true;
  if (!add_level(observations, levels, text, strlen(text), code, error)) return false;
  if (memory != NULL) *memory = *code + 1;
  return true;
}

static bool add_key(Observations *observations, Observation seen, const char *text, size_t length,
                    Error *error) {
  return add_level(observations, &observations->keys, text, length, &seen.key, error) &&
         list_push(&observations->items, seen, error);
}

/* A word is a run of letters and their marks, in lower case. */
static bool add_words(Observations *observations, Observation seen, const char *text,
                      Error *error) {
  Text word = {0};
  bool ok = true;
  for (utf8proc_int32_t character = 1; ok && character != 0;) {
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    text += size > 0 ? size : 1;
    utf8proc_category_t category = utf8proc_category(character);
    utf8proc_uint8_t bytes[4];
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ME) {
      text_add_bytes(&word, bytes,
                     (size_t)utf8proc_encode_char(utf8proc_tolower(character), bytes));
    } else if (word.count > 0) {
      ok = add_key(observations, seen, word.items, word.count, error);
      word.count = 0;
    }
  }
  ok = ok && (!word.failed || text_finish(&word, error) != NULL);
  memory_free(word.items);
  return ok;
}

static bool add_number(Observations *observations, const CellReader *reader, Observation seen,
                       const Content *cell, Error *error) {
  if (cell->holds == HOLDS_WORD) {
    seen.whole = strcasecmp(cell->text, "true") == 0;
    if (seen.whole == 1 || strcasecmp(cell->text, "false") == 0)
      return list_push(&observations->items, seen, error);
  }
  if (cell->holds == HOLDS_NUMBER && fabs(cell->number) < 0x1p53) {
    bool is_whole = cell->number == (double)(int64_t)cell->number;
    seen.whole = is_whole ? (int64_t)cell->number : 0;
    seen.rest = is_whole ? 0 : cell->number;
    return list_push(&observations->items, seen, error);
  }
  char *end = NULL;
  errno = 0;
  seen.whole = strtoll(cell->text, &end, 10);
  if (observations->skips_faults && (*end != '\0' ? cell->holds == HOLDS_WORD : errno == ERANGE))
    return true;
  if (cell->holds == HOLDS_WORD && *end != '\0') {
    error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has '%s' in '%s', where a number is needed",
              reader->file->path, reader->line, cell->text, observations->column);
    if (reader->request->options->site != NULL) error->name = WORD_ERROR;
    if (date_parse(cell->text, ORDER_UNKNOWN, &(Date){0}))
      return fail_hint(error,
                       "a query takes dates only in --where and --group-by, or as keys to count");
    return fail_hint(error, "if it stands for a missing value, name it with --missing-marker");
  }
  if (*end == '\0' && errno == ERANGE)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu has %s, which overflows a 64-bit integer",
                reader->file->path, reader->line, cell->text);
  bool is_whole = cell->number == rint(cell->number) && fabs(cell->number) < 0x1p53;
  if (*end != '\0')
    seen = (Observation){seen.group, 0, is_whole ? (int64_t)cell->number : 0,
                         is_whole ? 0 : cell->number};
  return list_push(&observations->items, seen, error);
}

bool observations_add(Observations *observations, CellReader *reader, GroupName group,
                      const Content *cell, Error *error) {
  Observation seen = {0};
  if (cell != NULL && cell->holds == HOLDS_NOTHING) return true;
  if (!find_level(observations, &observations->groups, group.text, group.memory, &seen.group,
                  error))
    return false;
  if (cell == NULL || observations->kind == OBSERVE_ROWS)
    return list_push(&observations->items, seen, error);
  if (observations->kind == OBSERVE_NUMBERS)
    return add_number(observations, reader, seen, cell, error);
  if (observations->kind == OBSERVE_WORDS) return add_words(observations, seen, cell->text, error);
  return find_level(observations, &observations->keys, cell->text, cell->memory, &seen.key,
                    error) &&
         list_push(&observations->items, seen, error);
}

void observations_clear(Observations *observations) {
  memory_free(observations->items.items);
  memory_free(observations->origins.items);
  memset(&observations->items, 0, sizeof observations->items);
  memset(&observations->origins, 0, sizeof observations->origins);
  levels_destroy(&observations->groups);
  levels_destroy(&observations->keys);
}
