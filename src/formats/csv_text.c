#include "formats/csv_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void csv_add_cell(Text *text, const char *cell) {
  const char *start = cell + strspn(cell, " ");
  char *end = NULL;
  bool number = isfinite(strtod(cell, &end)) && end != cell && *end == '\0';
  bool formula = *start != '\0' && strchr("=+-@\t\r\n", *start) != NULL && !number;
  const char *quote = strpbrk(cell, ",;\"\t\r\n") != NULL ? "\"" : "";
  text_add(text, "%s%s", quote, formula ? "'" : "");
  for (; *cell != '\0'; cell++)
    text_add_bytes(text, *cell == '"' ? "\"\"" : cell, *cell == '"' ? 2 : 1);
  text_add(text, "%s", quote);
}

void csv_add_number(Text *text, double number) {
  if (number == rint(number) && fabs(number) < 1e15)
    text_add(text, "%.0f", number + 0.0);
  else if (!isnan(number))
    text_add_real(text, number, false);
}
