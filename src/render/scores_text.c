#include "render/scores_text.h"

#include <string.h>

#include "data/cells/unicode.h"
#include "render/metric_text.h"
#include "render/terminal.h"

enum { SHOWN_CLIENTS = 50 };

/* NULL for a score that is not about calibration. */
static const char *calibration_heading(const char *name) {
  static const char *const names[][2] = {{"brier", "brier"},
                                         {"observed", "observed"},
                                         {"predicted", "predicted"},
                                         {"calibration_intercept", "intercept"},
                                         {"calibration_slope", "slope"}};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (strcmp(names[i][0], name) == 0) return names[i][1];
  return NULL;
}

/* With no scores, it draws the headings. */
static void draw_cells(json_object *result, const json_object *scores, bool of_calibration,
                       Text *text) {
  json_object_object_foreach(result, name, value) {
    const char *heading = calibration_heading(name);
    bool is_score = value == NULL || json_object_is_type(value, json_type_double) ||
                    json_object_is_type(value, json_type_int);
    if (!is_score || (heading != NULL) != of_calibration) continue;
    if (scores == NULL)
      text_add(text, " %10s", heading != NULL ? heading : name);
    else
      text_add(text, " %10s", metric_display(name, json_member_number(scores, name)).text);
  }
}

static void draw_table(json_object *result, bool of_calibration, Text *text) {
  text_add(text, "  %-*s", NAME_WIDTH, "client");
  draw_cells(result, NULL, of_calibration, text);
  draw_name(text, "(all)");
  draw_cells(result, result, of_calibration, text);
  size_t count = 0;
  json_object_object_foreach(json_object_object_get(result, "clients"), name, scores) {
    if (count++ >= SHOWN_CLIENTS) continue;
    draw_name(text, name);
    draw_cells(result, scores, of_calibration, text);
  }
  if (count > SHOWN_CLIENTS)
    text_add(text, "\n  and %zu more, which --json lists", count - SHOWN_CLIENTS);
}

static void draw_groups(const json_object *groups, Text *text) {
  static const char *const names[] = {"rows", "predicted", "observed"};
  text_add(text, "\n\n  %-*s", NAME_WIDTH, "group, by prediction");
  for (size_t j = 0; j < COUNT_OF(names); j++) text_add(text, " %10s", names[j]);
  for (size_t i = 0; i < json_count(groups); i++) {
    text_add(text, "\n  %-*zu", NAME_WIDTH, i + 1);
    for (size_t j = 0; j < COUNT_OF(names); j++)
      text_add(text, " %10s",
               metric_display(names[j], json_member_number(json_item(groups, i), names[j])).text);
  }
}

static void draw_calibration(json_object *result, Text *text) {
  const char *event = json_member_text(result, "event");
  text_add(text, "\n\nCalibration%s", *event != '\0' ? " for " : "");
  unicode_show(text, event, NAME_WIDTH);
  text_add(text, ", where an intercept of 0 and a slope of 1 are ideal:\n");
  draw_table(result, true, text);
  const json_object *groups = json_object_object_get(result, "calibration");
  if (json_count(groups) > 0) draw_groups(groups, text);
}

void scores_draw(json_object *result, Text *text) {
  draw_table(result, false, text);
  if (json_object_object_get(result, "observed") != NULL) draw_calibration(result, text);
  draw_sentences(text, "Withheld", json_object_object_get(result, "withheld"));
}
