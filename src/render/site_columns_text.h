/* Draws the sites' columns side by side, and where they differ, for a terminal. */
#ifndef HANSA_RENDER_SITE_COLUMNS_TEXT_H
#define HANSA_RENDER_SITE_COLUMNS_TEXT_H

#include "base/text.h"
#include "formats/json.h"

/* The result is as column_report_attach leaves it. */
void site_columns_draw(const json_object *result, Text *text);

#endif
