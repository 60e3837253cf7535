/* Failures. A function that can fail takes an Error last, and returns false or NULL. */
#ifndef HANSA_BASE_ERROR_H
#define HANSA_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/source.h"
#include "hansa.h"

#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* Holds no pointer to the heap, so it still works when memory has run out. Start from {0}. */
typedef struct {
  HansaStatus status;
  const char *name;   /* a static word for a kind of program error, such as "placement" */
  char message[1024]; /* the cause */
  char hint[512];     /* the cure */
  char notes[768];    /* context added on the way up, innermost first */
  char position[320]; /* file:line:column */
  char excerpt[640];  /* the source line, and carets under it */
} Error;

/* Replaces whatever the error held. */
void error_set(Error *error, HansaStatus status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_set_list(Error *error, HansaStatus status, const char *format, va_list arguments)
    PRINTF_LIKE(3, 0);
void error_set_hint(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_add_note(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Points the error at source text, unless it already points somewhere or the span is empty. */
void error_locate(Error *error, Span span);
bool error_is_named(const Error *error, const char *name);
void error_render(const Error *error, char *buffer, size_t capacity);
/* Whether a host's callback has succeeded. If not, its message becomes the error. */
bool status_import(HansaStatus status, const HansaError *message, Error *error);
/* The reverse: what a public function returns. `out` may be NULL. */
HansaStatus status_export(bool ok, const Error *error, HansaError *out);

/* The same as expressions that are false, for `return fail(...)`. Macros let analysis see that. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), failed())
#define fail_hint(error, ...) (error_set_hint(error, __VA_ARGS__), failed())
#define fail_note(error, ...) (error_add_note(error, __VA_ARGS__), failed())
static inline bool failed(void) { return false; }

#endif
