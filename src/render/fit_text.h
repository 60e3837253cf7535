/* Presents a fit to people, from its JSON, which docs/statistics.md describes. */
#ifndef HANSA_RENDER_FIT_TEXT_H
#define HANSA_RENDER_FIT_TEXT_H

#include "base/text.h"
#include "formats/json.h"

/* For a terminal. */
void fit_draw(json_object *fit, Text *text);

/* Such as "Logistic regression of ill = yes". */
void fit_add_title(const json_object *fit, Text *text);
/* The body of its report, without the title, the notes and the method. */
void fit_add_to_page(const json_object *fit, Text *page);

#endif
