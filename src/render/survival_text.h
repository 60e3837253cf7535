/* Presents the JSON of `hansa analyze survival` in a terminal, on a page and as tables. */
#ifndef HANSA_RENDER_SURVIVAL_TEXT_H
#define HANSA_RENDER_SURVIVAL_TEXT_H

#include "formats/json.h"
#include "render/sheet.h"

typedef enum {
  SURVIVAL_CURVES, /* every time, for CSV alone */
  SURVIVAL_MEDIANS,
  SURVIVAL_ROUND_TIMES,
  SURVIVAL_AT_RISK,
  SURVIVAL_SHEET_COUNT
} SurvivalSheet;

/* For sheet_destroy. */
Sheet survival_sheet(const json_object *answer, SurvivalSheet which);
void survival_draw(const json_object *answer, Text *text);
void survival_add_to_page(const json_object *answer, Text *page);

#endif
