/* Runs Hansa source that holds its own expectations, as comments of these forms:
 *
 *   # mean([1, 2, 6]) => 3.0              an entry point, on those arguments
 *   # square(3) + 1 => 10                 any other expression, with three clients
 *   # square() => error[argument]: needs  an error's name, and a part of what it says
 *   # set rate=0.5                        a setting for the next expectation
 *
 * Each is run on the reference path and on the fast one. Floats agree to about five digits. */
#ifndef HANSA_TESTS_LANG_SCRIPT_H
#define HANSA_TESTS_LANG_SCRIPT_H

#include "lang/lang.h"

/* A workspace with all that it borrows. It must not move. */
typedef struct {
  Arena arena;
  Error error;
  Builder builder;
  Workspace *workspace;
  char rendered[4096];
} Fixture;

Workspace *fixture_open(Fixture *fixture, const Override *overrides, size_t count);
void fixture_close(Fixture *fixture);
/* The error as a user sees it, or "". */
const char *fixture_error(Fixture *fixture);
/* Loads the text and compiles each entry point. */
bool fixture_compile(Fixture *fixture, const char *name, const char *text, size_t length);

/* Each gives the number of expectations. */
size_t script_check(const char *name, const char *text);
size_t script_check_file(const char *path);
/* For memory_free. The path starts at the root of the source tree. */
char *script_read(const char *path);

#endif
