#include "data/table/header.h"

#include <string.h>

#include "base/suggest.h"
#include "data/cells/unicode.h"

typedef struct {
  size_t index, rival; /* the rival is another column that folds to the same name */
  bool is_repeated;
  size_t seen;
} Entry;

/* `seen` counts the columns so far that have the same name. */
static bool add_name(Header *header, const char *written, bool is_repeated, size_t *seen,
                     Error *error) {
  Levels *names = &header->names;
  uint32_t code;
  Text name = {0};
  do {
    name.count = 0;
    if (*written == '\0') text_add(&name, "%zu", names->texts.count + 1);
    ++*seen;
    text_add(&name, *seen > 1 || is_repeated ? "%s (%zu)" : "%s", written, *seen);
    if (name.failed) return text_finish(&name, error) != NULL;
  } while (levels_find(names, name.items, name.count, &code));
  bool ok = levels_add(names, name.items, name.count, &code, error);
  memory_free(name.items);
  return ok;
}

/* Gives each column the entry of the first that is written exactly as it is. */
static bool find_repeats(Header *header, const char *const *written, size_t count, Entry **firsts,
                         Error *error) {
  Map by_name = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) {
    const char *folded = unicode_fold(written[i], &header->scratch, error);
    Entry *own =
        arena_copy(&header->scratch, &(Entry){i, .rival = NO_COLUMN}, 1, sizeof *own, error);
    if (!(ok = folded != NULL && own != NULL)) break;
    Entry *alike = map_get_bytes(&header->by_folded_name, folded, strlen(folded)),
          *same =
              *written[i] != '\0' ? map_get_bytes(&by_name, written[i], strlen(written[i])) : NULL;
    if (alike != NULL) alike->rival = i;
    if (same != NULL) same->is_repeated = true;
    firsts[i] = same != NULL ? same : own;
    ok = map_put_bytes(&by_name, written[i], strlen(written[i]), firsts[i], error) &&
         (alike != NULL ||
          map_put_bytes(&header->by_folded_name, folded, strlen(folded), own, error));
  }
  map_destroy(&by_name);
  return ok;
}

bool header_create(Header *header, const char *path, const char *const *written, size_t count,
                   bool first_keeps_name, Arena *arena, Error *error) {
  *header = (Header){.path = path, .names.arena = arena};
  Entry **firsts = arena_allocate(&header->scratch, count, sizeof(Entry *), error);
  if (firsts == NULL || !find_repeats(header, written, count, firsts, error)) return false;
  for (size_t i = 0; i < count; i++)
    if (!add_name(header, written[i], firsts[i]->is_repeated && !first_keeps_name, &firsts[i]->seen,
                  error))
      return false;
  return true;
}

void header_destroy(Header *header) {
  levels_destroy(&header->names);
  map_destroy(&header->by_folded_name);
  arena_destroy(&header->scratch);
}

bool header_find(Header *header, const char *name, size_t *index, Error *error) {
  uint32_t code;
  if (levels_find(&header->names, name, strlen(name), &code)) {
    *index = code;
    return true;
  }
  const char *folded = unicode_fold(name, &header->scratch, error);
  if (folded == NULL) return false;
  const Entry *entry = map_get_bytes(&header->by_folded_name, folded, strlen(folded));
  *index = entry != NULL ? entry->index : NO_COLUMN;
  if (entry == NULL || entry->rival == NO_COLUMN) return true;
  const char *const *names = header->names.texts.items;
  error_set(error, HANSA_DATA_ERROR, "in '%s', '%s' could be column %zu or column %zu",
            header->path, name, entry->index + 1, entry->rival + 1);
  return fail_hint(error, "rename one; or call them '%s' and '%s'", names[entry->index],
                   names[entry->rival]);
}

bool header_require(Header *header, const char *name, const char *asker, size_t *index,
                    Error *error) {
  if (!header_find(header, name, index, error)) return false;
  if (*index != NO_COLUMN) return true;
  const char *const *names = header->names.texts.items;
  size_t count = header->names.texts.count;
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < count; i++) suggestion_offer(&suggestion, names[i]);
  error_set(error, HANSA_DATA_ERROR, "'%s' has no column '%s', which %s needs", header->path, name,
            asker);
  if (suggestion.best != NULL) return fail_hint(error, "did you mean '%s'?", suggestion.best);
  if (count == 1)
    return fail_hint(error, "its one column is '%.200s'; --delimiter says what separates cells",
                     names[0]);
  return fail_hint(error, "its columns are %s", list_names(names, count).text);
}

bool header_take_name(Header *header, char **list, const char **name, Error *error) {
  /* Past this, a name is taken to end at its first comma, so that long lists stay quick. */
  enum { LONGEST_NAME_WITH_COMMA = 200 };
  char *start = *list + strspn(*list, " "), *first_end = start + strcspn(start, ",");
  for (char *end = first_end + strnlen(first_end, LONGEST_NAME_WITH_COMMA);; end--) {
    char held = *end;
    size_t index;
    if (held != ',' && held != '\0') continue;
    *end = '\0';
    if (!header_find(header, start, &index, error)) return false;
    *list = end + (held == ',');
    *name = index != NO_COLUMN ? header->names.texts.items[index] : start;
    if (index != NO_COLUMN || end == first_end) return true;
    *end = held;
  }
}

void name_add_part(Text *name, String part, size_t place, size_t count) {
  if (count == 1) text_add_bytes(name, part.bytes, part.length);
  if (place > 0) text_add_bytes(name, "/", 1);
  for (size_t at = 0; count > 1 && at < part.length; at++) {
    if (part.bytes[at] == '/' || part.bytes[at] == '\\') text_add_bytes(name, "\\", 1);
    text_add_bytes(name, part.bytes + at, 1);
  }
}
