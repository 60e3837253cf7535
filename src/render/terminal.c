#include "render/terminal.h"

#include <math.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "render/metric_text.h"

enum { BAR_WIDTH = 24, PLOT_HEIGHT = 14 };

void draw_name(Text *text, const char *name) {
  text_add(text, "\n  ");
  size_t width = unicode_show(text, name, NAME_WIDTH);
  text_add(text, "%*s", (int)(NAME_WIDTH - width), "");
}

void draw_line(Text *text, const char *words) {
  text_add(text, "\n");
  unicode_show(text, words, SIZE_MAX);
}

void draw_sentences(Text *text, const char *label, const json_object *sentences) {
  for (size_t i = 0; i < json_count(sentences); i++) {
    const char *sentence = json_object_get_string(json_item(sentences, i));
    text_add(text, "%s\n%s: ", i == 0 ? "\n" : "", label);
    unicode_show(text, sentence != NULL ? sentence : "", SIZE_MAX);
  }
}

void draw_share(Text *text, double share) {
  for (int i = 0; i < BAR_WIDTH; i++)
    text_add(text, "%s", i < share * BAR_WIDTH ? "\u2588" : "\u00b7");
}

Extent curves_extent(const Curve *curves, size_t count) {
  Extent extent = {INFINITY, -INFINITY, INFINITY, -INFINITY};
  for (const Curve *curve = curves; curve < curves + count; curve++)
    for (size_t i = 0; i < curve->count; i++) {
      Point point = curve->points[i];
      extent = (Extent){fmin(extent.left, point.x), fmax(extent.right, point.x),
                        fmin(extent.low, point.y - point.spread),
                        fmax(extent.high, point.y + point.spread)};
    }
  if (extent.left > extent.right) return (Extent){0, 1, 0, 1};
  if (extent.low == extent.high) extent.low -= fmax(fabs(extent.low) / 100, 0.01);
  return extent;
}

void draw_plot(Text *text, const char *x_name, Axis x, Axis y, const Curve *curves, size_t count) {
  char cells[PLOT_HEIGHT][PLOT_WIDTH];
  memset(cells, ' ', sizeof cells);
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < curves[i].count; j++) {
      Point point = curves[i].points[j];
      double across = axis_share(x, point.x), down = fmin(fmax(1 - axis_share(y, point.y), 0), 1);
      char *cell = &cells[lrint(down * (PLOT_HEIGHT - 1))][lrint(across * (PLOT_WIDTH - 1))],
           mark = (char)('A' + i % 26);
      *cell = (char)(*cell == ' ' || *cell == mark ? mark : '*');
    }
  for (int row = 0; row < PLOT_HEIGHT; row++) {
    Label end = axis_label(y, row == 0 ? axis_step_count(y) : 0);
    text_add(text, "\n%10s |%.*s", row % (PLOT_HEIGHT - 1) == 0 ? end.text : "", PLOT_WIDTH,
             cells[row]);
  }
  text_add(text, "\n%10s  %-*s%10s", x_name, PLOT_WIDTH - 10, axis_label(x, 0).text,
           axis_label(x, axis_step_count(x)).text);
}

void draw_curves(Text *text, const char *metric, const Curve *curves, size_t count) {
  Extent extent = curves_extent(curves, count);
  text_add(text, "\n\n%s", metric_title(metric).text);
  draw_plot(text, "round", axis_of_counts(extent.right),
            axis_covering(metric, extent.low, extent.high), curves, count);
}
