#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

void error_set_list(Error *error, HansaStatus status, const char *format, va_list arguments) {
  /* The arguments may point into the old message. */
  Error fresh = {.status = status};
  vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
  *error = fresh;
}

void error_set(Error *error, HansaStatus status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set_list(error, status, format, arguments);
  va_end(arguments);
}

void error_set_hint(Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->hint, sizeof error->hint, format, arguments);
  va_end(arguments);
}

void error_add_note(Error *error, const char *format, ...) {
  char note[sizeof error->notes];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(note, sizeof note, format, arguments);
  va_end(arguments);
  /* A note that does not fit is dropped whole: the inner ones say more. */
  size_t used = strlen(error->notes), room = sizeof error->notes - used;
  if ((size_t)snprintf(error->notes + used, room, "\n  note: %s", note) >= room)
    error->notes[used] = '\0';
}

void error_locate(Error *error, Span span) {
  if (span.source == NULL || error->position[0] != '\0') return;
  span_position(span, error->position, sizeof error->position);
  span_excerpt(span, error->excerpt, sizeof error->excerpt);
}

bool error_is_named(const Error *error, const char *name) {
  return error->name != NULL && strcmp(error->name, name) == 0;
}

void error_render(const Error *error, char *buffer, size_t capacity) {
  bool located = error->position[0] != '\0', named = error->name != NULL;
  snprintf(buffer, capacity, "%s%serror%s%s%s: %s%s%s%s%s%s", error->position, located ? ": " : "",
           named ? "[" : "", named ? error->name : "", named ? "]" : "", error->message,
           located ? "\n" : "", error->excerpt, error->hint[0] != '\0' ? "\n  hint: " : "",
           error->hint, error->notes);
  if (capacity > 0) text_hide_controls(buffer);
}

HansaStatus status_export(bool ok, const Error *error, HansaError *out) {
  if (ok) return HANSA_OK;
  if (out != NULL) error_render(error, out->message, sizeof out->message);
  return error->status;
}

bool status_import(HansaStatus status, const HansaError *message, Error *error) {
  static const char opening[] = "error: ";
  const char *text = message->message;
  if (strncmp(text, opening, strlen(opening)) == 0) text += strlen(opening);
  return status == HANSA_OK ||
         fail(error, status, "%.1000s", *text != '\0' ? text : "a callback failed");
}
