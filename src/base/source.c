#include "base/source.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* How many bytes of a long line are shown on each side of the span's start. */
enum { CONTEXT_BYTES = 110 };

static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static bool is_continuation(char c) { return ((unsigned char)c & 0xC0) == 0x80; }

static size_t line_start(Span span) {
  size_t start = span.offset;
  while (start > 0 && !is_line_end(span.source->text[start - 1])) start--;
  return start;
}

static int display_width(const char *text, size_t length) {
  locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t previous = uselocale(unicode);
  int width = 0;
  for (size_t at = 0; at < length;) {
    wchar_t character = 0;
    size_t used = mbrtowc(&character, text + at, length - at, &(mbstate_t){0});
    bool valid = used > 0 && used <= length - at;
    width += valid && wcwidth(character) >= 0 ? wcwidth(character) : 1;
    at += valid ? used : 1;
  }
  uselocale(previous);
  if (unicode != (locale_t)0) freelocale(unicode);
  return width;
}

static bool ends_line(const Source *source, size_t at) {
  bool pair = source->text[at] == '\r' && at + 1 < source->length && source->text[at + 1] == '\n';
  return is_line_end(source->text[at]) && !pair;
}

bool span_is_layer(Span span) {
  static const char opening[] = "layer ";
  return span.source != NULL && strncmp(span.source->name, opening, strlen(opening)) == 0;
}

size_t span_line(Span span) {
  size_t line = 1;
  for (size_t at = 0; at < span.offset; at++) line += ends_line(span.source, at);
  return line;
}

Span span_of_line(const Source *source, size_t line) {
  const char *text = source->text;
  size_t start = 0;
  while (line > 1 && start < source->length) line -= ends_line(source, start++);
  while (start < source->length && (text[start] == ' ' || text[start] == '\t')) start++;
  size_t end = start;
  while (end < source->length && !is_line_end(text[end])) end++;
  return line == 1 && end > start ? (Span){source, (uint32_t)start, (uint32_t)(end - start)}
                                  : (Span){0};
}

void span_position(Span span, char *buffer, size_t capacity) {
  size_t column = 1;
  for (size_t at = line_start(span); at < span.offset; at++)
    column += !is_continuation(span.source->text[at]);
  snprintf(buffer, capacity, "%s:%zu:%zu", span.source->name, span_line(span), column);
}

void span_excerpt(Span span, char *buffer, size_t capacity) {
  const char *text = span.source->text;
  size_t start = line_start(span), end = span.offset;
  if (span.offset - start > CONTEXT_BYTES) start = span.offset - CONTEXT_BYTES;
  while (start < span.offset && is_continuation(text[start])) start++;
  while (end < span.source->length && end - span.offset < CONTEXT_BYTES && !is_line_end(text[end]))
    end++;
  while (end > span.offset && end < span.source->length && is_continuation(text[end])) end--;

  /* Tabs and control characters would move the terminal's cursor. */
  char line[2 * CONTEXT_BYTES + 1] = {0}, carets[2 * CONTEXT_BYTES + 1] = {0};
  for (size_t at = start; at < end; at++)
    line[at - start] = (char)((unsigned char)text[at] < ' ' ? ' ' : text[at]);
  size_t before = span.offset - start;
  size_t marked = span.length < end - span.offset ? span.length : end - span.offset;
  int width = display_width(line + before, marked);
  memset(carets, '^', width > 0 ? (size_t)width : 1);

  char number[24];
  int digits = snprintf(number, sizeof number, "%zu", span_line(span));
  snprintf(buffer, capacity, "  %s | %s\n  %*s | %*s%s", number, line, digits, "",
           display_width(line, before), "", carets);
}
