/* Text built piece by piece. Running out of memory is remembered, and reported once at the end. */
#ifndef HANSA_BASE_TEXT_H
#define HANSA_BASE_TEXT_H

#include "base/error.h"

/* Start from {0}, and end with text_finish or memory_free(items). */
typedef struct {
  char *items; /* NUL-terminated once anything is added */
  size_t count, capacity;
  bool failed;
} Text;

void text_add_bytes(Text *text, const void *bytes, size_t length);
void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_list(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* As Python writes a float, in any locale: the fewest digits that read back as the same double, or
 * with `single` as the same float. */
void text_add_real(Text *text, double number, bool single);
/* In quotes, if a shell would need them. */
void text_add_shell_word(Text *text, const char *word);
/* Hands over the string, to be freed with memory_free, and leaves the text empty. */
char *text_finish(Text *text, Error *error);

/* How many of the first bytes are whole characters of UTF-8. */
size_t text_utf8_length(const char *bytes, size_t length);
/* Unlike isdigit and isalpha, these take any char and know no locale. */
static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_ascii_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

/* The bytes of a character at `at` that would command a terminal or reorder its line, or 0. */
size_t text_control_length(const char *at);
/* Puts ? for each of those but a line's end. */
void text_hide_controls(char *text);

bool text_is_utf8(const char *bytes, size_t length);

#endif
