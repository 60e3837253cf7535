/* Draws the answers to a query as text for a terminal. */
#ifndef HANSA_RENDER_ANSWER_TEXT_H
#define HANSA_RENDER_ANSWER_TEXT_H

#include "base/text.h"
#include "formats/json.h"

/* `answers` has a member for each group, as analysis/answers.h describes. */
void answers_draw(json_object *answers, bool grouped, Text *text);

#endif
