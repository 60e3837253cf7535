/* Places in program text. */
#ifndef HANSA_BASE_SOURCE_H
#define HANSA_BASE_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *name;
  const char *text;
  size_t length;
  /* In a copy for the way back through an operation, that operation's name. Otherwise NULL. */
  const char *gradient_of;
} Source;

/* Bytes of a source. {0} is nowhere, for programs that have no text. */
typedef struct {
  const Source *source;
  uint32_t offset, length;
} Span;

/* A host whose models have layers gives each one a source, with a name that starts with "layer ".
 */
bool span_is_layer(Span span);
/* Lines count from 1, and end with LF, CRLF or CR. */
size_t span_line(Span span);
/* That line without its indent, or nowhere if the source has no such line. */
Span span_of_line(const Source *source, size_t line);
/* Writes file:line:column. */
void span_position(Span span, char *buffer, size_t capacity);
/* Writes the span's first line, and under it carets that respect display width. */
void span_excerpt(Span span, char *buffer, size_t capacity);

#endif
