/* Writing CSV. */
#ifndef HANSA_FORMATS_CSV_TEXT_H
#define HANSA_FORMATS_CSV_TEXT_H

#include "base/text.h"

/* Adds one cell, quoted if need be. Text that a spreadsheet would run as a formula gets a ' first.
 */
void csv_add_cell(Text *text, const char *cell);
/* With every digit that it needs. NaN is an empty cell. */
void csv_add_number(Text *text, double number);

#endif
