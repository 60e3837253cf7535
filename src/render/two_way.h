/* Lays out the JSON of `analyze crosstab` and of `analyze correlation`. In each, the first sheet is
 * for programs, or for them and people. */
#ifndef HANSA_RENDER_TWO_WAY_H
#define HANSA_RENDER_TWO_WAY_H

#include "render/sheet.h"

enum { CROSSTAB_SHEETS = 5, CORRELATION_SHEETS = 1 };

void crosstab_lay_out(const json_object *answer, Sheet sheets[CROSSTAB_SHEETS]);
void correlation_lay_out(const json_object *answer, Sheet sheets[CORRELATION_SHEETS]);

#endif
