#include "data/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static utf8proc_int32_t plain_space(utf8proc_int32_t character, void *unused) {
  (void)unused;
  return character == 0xA0 || character == 0x202F ? ' ' : character;
}

/* For free. */
static char *normalise(const char *text, unsigned options, Error *error) {
  utf8proc_uint8_t *result;
  options |= UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE;
  utf8proc_ssize_t status = utf8proc_map_custom((const utf8proc_uint8_t *)text, 0, &result,
                                                (utf8proc_option_t)options, plain_space, NULL);
  if (status >= 0) return (char *)result;
  error_set(error, status == UTF8PROC_ERROR_NOMEM ? HANSA_NO_MEMORY : HANSA_DATA_ERROR,
            "cannot read '%.100s' as text: %s", text, utf8proc_errmsg(status));
  return NULL;
}

const char *unicode_compose(const char *text, Text *space, Error *error) {
  const char *at = text;
  while (*at != '\0' && (unsigned char)*at < 0x80) at++;
  if (*at == '\0') return text;
  char *composed = normalise(text, 0, error);
  if (composed == NULL) return NULL;
  space->count = 0;
  text_add_bytes(space, composed, strlen(composed));
  free(composed);
  return space->failed ? text_finish(space, error) : space->items;
}

const char *unicode_fold(const char *text, Arena *arena, Error *error) {
  char *folded = normalise(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, error);
  if (folded == NULL) return NULL;
  size_t length = 0;
  for (const char *at = folded; *at != '\0'; at++)
    if (strchr(" _\t\n", *at) == NULL && strcmp(at, ".") != 0) folded[length++] = *at;
  const char *copy = arena_copy_text(arena, folded, length, error);
  free(folded);
  return copy;
}

size_t unicode_show(Text *out, const char *text, size_t most_columns) {
  size_t columns = 0;
  for (utf8proc_ssize_t size; *text != '\0'; text += size) {
    utf8proc_int32_t character;
    size = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    bool prints = size > 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC;
    size = size > 0 ? size : 1;
    size_t width = prints ? (size_t)utf8proc_charwidth(character) : 1;
    if (columns + width + (text[size] != '\0') > most_columns) {
      text_add(out, "\u2026");
      return columns + 1;
    }
    text_add_bytes(out, prints ? text : "?", prints ? (size_t)size : 1);
    columns += width;
  }
  return columns;
}
