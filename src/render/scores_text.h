/* Draws the result of `hansa eval` for a terminal. */
#ifndef HANSA_RENDER_SCORES_TEXT_H
#define HANSA_RENDER_SCORES_TEXT_H

#include "formats/json.h"

/* The scores of all the rows and of each client, the calibration, and what sites withheld. */
void scores_draw(json_object *result, Text *text);

#endif
