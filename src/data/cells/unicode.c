#include "data/cells/unicode.h"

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

static bool is_ascii(const char *text) {
  while (*text != '\0' && (unsigned char)*text < 0x80) text++;
  return *text == '\0';
}

static char *put(const char *text, Text *space, Error *error) {
  space->count = 0;
  text_add_bytes(space, text, strlen(text));
  return space->failed ? text_finish(space, error) : space->items;
}

static const char *put_normalised(const char *text, unsigned options, Text *space, Error *error) {
  char *normalised = normalise(text, options, error);
  const char *copy = normalised != NULL ? put(normalised, space, error) : NULL;
  free(normalised);
  return copy;
}

/* The characters before the first combining mark, U+0300, are composed as they stand. */
static bool is_plain_latin(const char *text) {
  const unsigned char *at = (const unsigned char *)text;
  for (; *at != '\0'; at++) {
    if (*at < 0x80) continue;
    if (*at < 0xC2 || *at > 0xCB || at[1] >> 6 != 2 || (*at == 0xC2 && at[1] == 0xA0)) return false;
    at++;
  }
  return true;
}

const char *unicode_compose(const char *text, Text *space, Error *error) {
  return is_plain_latin(text) ? text : put_normalised(text, 0, space, error);
}

const char *unicode_fold_case(const char *text, Text *space, Error *error) {
  if (!is_ascii(text) && text_is_utf8(text, strlen(text)))
    return put_normalised(text, UTF8PROC_CASEFOLD, space, error);
  char *folded = put(text, space, error);
  for (char *at = folded; at != NULL && *at != '\0'; at++)
    if (*at >= 'A' && *at <= 'Z') *at += 'a' - 'A';
  return folded;
}

bool unicode_differ_at_most_in_case(const char *first, const char *second) {
  for (utf8proc_int32_t a = 1, b; a != 0;) {
    utf8proc_ssize_t a_size = utf8proc_iterate((const utf8proc_uint8_t *)first, -1, &a),
                     b_size = utf8proc_iterate((const utf8proc_uint8_t *)second, -1, &b);
    if (a_size < 1 || b_size < 1) return strcmp(first, second) == 0;
    if (a != b && utf8proc_toupper(a) != utf8proc_toupper(b)) return false;
    first += a_size, second += b_size;
  }
  return true;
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
    bool prints = size > 0 && text_control_length(text) == 0;
    size = size > 0 ? size : 1;
    size_t width = prints ? (size_t)utf8proc_charwidth(character) : 1;
    if (columns + width + (text[size] != '\0') > most_columns) {
      text_add(out, "\u2026");
      return columns + 1;
    }
    /* A spreadsheet's headings are often broken over two lines. */
    text_add_bytes(out, prints ? text : *text == '\n' ? " " : "?", prints ? (size_t)size : 1);
    columns += width;
  }
  return columns;
}
