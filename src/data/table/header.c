#include "data/table/header.h"

#include <string.h>

#include "base/suggest.h"
#include "data/unicode.h"

typedef struct {
  size_t index, rival; /* the rival is another column that folds to the same name */
  size_t repeats;
} Entry;

static bool add_name(Header *header, const char *written, Entry *entry, Error *error) {
  Levels *names = &header->names;
  uint32_t code;
  Text name = {0};
  for (;; entry->repeats++) {
    name.count = 0;
    if (*written == '\0') text_add(&name, "%zu", names->texts.count + 1);
    text_add(&name, entry->repeats > 0 ? "%s (%zu)" : "%s", written, entry->repeats + 1);
    if (name.failed) return text_finish(&name, error) != NULL;
    if (!levels_find(names, name.items, name.count, &code)) break;
  }
  bool ok = levels_add(names, name.items, name.count, &code, error);
  memory_free(name.items);
  return ok;
}

bool header_create(Header *header, const char *path, const char *const *written, size_t count,
                   Arena *arena, Error *error) {
  *header = (Header){.path = path, .names.arena = arena};
  for (size_t i = 0; i < count; i++) {
    const char *folded = unicode_fold(written[i], &header->scratch, error);
    Entry *own = arena_copy(&header->scratch, &(Entry){i, NO_COLUMN, 0}, 1, sizeof *own, error);
    if (folded == NULL || own == NULL) return false;
    Entry *first = map_get_bytes(&header->by_folded_name, folded, strlen(folded));
    bool repeated =
        first != NULL && *folded != '\0' && strcmp(written[first->index], written[i]) == 0;
    if (first != NULL) first->rival = i;
    if (!add_name(header, written[i], repeated ? first : own, error) ||
        (first == NULL &&
         !map_put_bytes(&header->by_folded_name, folded, strlen(folded), own, error)))
      return false;
  }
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
  return entry == NULL || entry->rival == NO_COLUMN ||
         fail(error, HANSA_DATA_ERROR, "in '%s', '%s' could be the column '%s' or '%s'",
              header->path, name, header->names.texts.items[entry->index],
              header->names.texts.items[entry->rival]);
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
