#include "base/text.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"

static bool make_room(Text *text, size_t length) {
  if (!text->failed && text->count + length >= text->capacity) {
    Error ignored;
    text->failed = !list_reserve(text, text->count + length + 1, &ignored);
  }
  return !text->failed;
}

void text_add_bytes(Text *text, const void *bytes, size_t length) {
  if (!make_room(text, length)) return;
  if (length > 0) memcpy(text->items + text->count, bytes, length);
  text->count += length;
  text->items[text->count] = '\0';
}

void text_add_list(Text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  /* Most pieces are short, and so are formatted only once. */
  char piece[128];
  size_t length = (size_t)vsnprintf(piece, sizeof piece, format, arguments);
  if (length < sizeof piece) {
    text_add_bytes(text, piece, length);
  } else if (make_room(text, length)) {
    vsnprintf(text->items + text->count, length + 1, format, again);
    text->count += length;
  }
  va_end(again);
}

void text_add(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_add_list(text, format, arguments);
  va_end(arguments);
}

static void add_finite(Text *text, double number, bool single) {
  char written[32];
  int digits = 0;
  do snprintf(written, sizeof written, "%.*e", digits++, number);
  while (digits < DBL_DECIMAL_DIG &&
         (single ? strtof(written, NULL) != (float)number : strtod(written, NULL) != number));
  int exponent = (int)strtol(strchr(written, 'e') + 1, NULL, 10), decimals = digits - 1 - exponent;
  if (exponent < -4 || exponent >= 16)
    text_add(text, "%s", written);
  else
    text_add(text, "%.*f", decimals > 1 ? decimals : 1, strtod(written, NULL));
}

void text_add_real(Text *text, double number, bool single) {
  if (!isfinite(number)) {
    text_add(text, "%s", isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
    return;
  }
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (plain == NULL) {
    text->failed = true;
    return;
  }
  locale_t callers = uselocale(plain);
  add_finite(text, number, single);
  uselocale(callers);
  freelocale(plain);
}

size_t text_utf8_length(const char *bytes, size_t length) {
  static const unsigned least[] = {0, 0x80, 0x800, 0x10000};
  const unsigned char *at = (const unsigned char *)bytes;
  for (size_t i = 0; i < length;) {
    for (uint64_t words[2]; i + sizeof words < length; i += sizeof words) {
      memcpy(words, at + i, sizeof words);
      if (((words[0] | words[1]) & UINT64_C(0x8080808080808080)) != 0) break;
    }
    while (i + 1 < length && at[i] < 0x80) i++;
    size_t start = i;
    unsigned lead = at[i++];
    if (lead < 0x80) continue;
    size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc0 || lead > 0xf4 || more > length - i) return start;
    unsigned code = lead & 0x3fU >> more;
    for (size_t end = i + more; i < end; i++) {
      if (at[i] >> 6 != 2) return start;
      code = code << 6 | (at[i] & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return start;
  }
  return length;
}

bool text_is_utf8(const char *bytes, size_t length) {
  return text_utf8_length(bytes, length) == length;
}

char *text_finish(Text *text, Error *error) {
  text_add_bytes(text, "", 0);
  Text finished = *text;
  *text = (Text){0};
  if (!finished.failed) return finished.items;
  memory_free(finished.items);
  error_set(error, HANSA_NO_MEMORY, "out of memory after %zu bytes of text", finished.count);
  return NULL;
}

void text_add_shell_word(Text *text, const char *word) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                              "0123456789_-+.,:/=@%";
  const char *quote = *word != '\0' && word[strspn(word, plain)] == '\0' ? "" : "'";
  text_add(text, "%s", quote);
  for (; *word != '\0'; word++)
    text_add_bytes(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
  text_add(text, "%s", quote);
}

size_t text_control_length(const char *at) {
  const unsigned char *bytes = (const unsigned char *)at;
  if (bytes[0] < ' ' || bytes[0] == 0x7F) return 1;
  if (bytes[0] == 0xC2) return bytes[1] >= 0x80 && bytes[1] <= 0x9F ? 2 : 0;
  /* U+2028 to U+202E, and U+2066 to U+2069 */
  return bytes[0] == 0xE2 && ((bytes[1] == 0x80 && bytes[2] >= 0xA8 && bytes[2] <= 0xAE) ||
                              (bytes[1] == 0x81 && bytes[2] >= 0xA6 && bytes[2] <= 0xA9))
             ? 3
             : 0;
}

void text_hide_controls(char *text) {
  char *kept = text;
  while (*text != '\0') {
    size_t length = *text != '\n' ? text_control_length(text) : 0;
    *kept++ = (char)(length > 0 ? '?' : *text);
    text += length > 0 ? length : 1;
  }
  *kept = '\0';
}
