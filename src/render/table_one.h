/* Lays out the JSON of `analyze describe` as a paper's Table 1, and as a table for programs. */
#ifndef HANSA_RENDER_TABLE_ONE_H
#define HANSA_RENDER_TABLE_ONE_H

#include "formats/json.h"
#include "render/sheet.h"

enum { TABLE_ONE_SHEETS = 2 };

/* The first has a row for each column, level and group. The second is for people. */
void table_one_lay_out(const json_object *answer, Sheet sheets[TABLE_ONE_SHEETS]);

/* "120", or "≥120" where sites have kept some rows back. */
Label count_label(double count, bool is_partial);
/* "12.5%", or there a whole number. */
Label percent_label(double percent, bool is_partial);
/* Whether the object has `"partial": true`. */
bool is_partial(const json_object *summary);

#endif
