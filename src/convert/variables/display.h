/* Stata, SPSS and SAS keep dates, times and codes such as 00123 as numbers. Only a variable's
 * display format tells, and each package counts from a day of its own. */
#ifndef HANSA_CONVERT_VARIABLES_DISPLAY_H
#define HANSA_CONVERT_VARIABLES_DISPLAY_H

#include <regex.h>

#include "convert/spell.h"
#include "data/readers/table_kind.h"

enum { MAX_DISPLAY_RULES = 20 };

/* The formats of one package. */
typedef struct {
  const struct DisplayRule *rules[MAX_DISPLAY_RULES];
  regex_t patterns[MAX_DISPLAY_RULES];
  size_t count;
} Displays;

typedef struct {
  const struct DisplayRule *rule; /* NULL for a plain number */
  unsigned padded_digits;
} Display;

/* Destroy them even if this fails. */
bool displays_create(Displays *displays, TableKind kind, Error *error);
void displays_destroy(Displays *displays);
/* From a format such as %td or DATETIME20. */
Display displays_find(const Displays *displays, const char *format);
const char *display_spell(Display display, double number, bool single, CellText *cell);

#endif
