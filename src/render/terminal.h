/* Draws tables, bars and line charts as text for a terminal. */
#ifndef HANSA_RENDER_TERMINAL_H
#define HANSA_RENDER_TERMINAL_H

#include "base/text.h"
#include "formats/json.h"
#include "render/axis.h"

enum { NAME_WIDTH = 28, PLOT_WIDTH = 64 };

/* Starts a line with a user's text, cut or padded to NAME_WIDTH and free of control characters. */
void draw_name(Text *text, const char *name);
/* Starts a line with all of a text, which may hold a user's, free of control characters. */
void draw_line(Text *text, const char *words);
/* After an empty line, a line "label: sentence" for each in the array, which may be NULL. */
void draw_sentences(Text *text, const char *label, const json_object *sentences);
/* A bar, for a share from 0 to 1. */
void draw_share(Text *text, double share);

typedef struct {
  double x, y;
  double spread; /* of y, or 0 */
} Point;

typedef struct {
  const char *name;
  Point *points; /* finite, and in order of x */
  size_t count;
} Curve;

typedef struct {
  double left, right, low, high;
} Extent;

/* Covers the curves and their spreads, and has some height. */
Extent curves_extent(const Curve *curves, size_t count);
/* Marks each curve with a letter, from A on. The axes cover the points. */
void draw_plot(Text *text, const char *x_name, Axis x, Axis y, const Curve *curves, size_t count);
/* The same over rounds. `metric` is its title, and says how to write the heights. */
void draw_curves(Text *text, const char *metric, const Curve *curves, size_t count);

#endif
