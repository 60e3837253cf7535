/* Builds a self-contained HTML page with no scripts. Every text that is passed in is escaped. */
#ifndef HANSA_RENDER_PAGE_H
#define HANSA_RENDER_PAGE_H

#include "render/axis.h"
#include "render/terminal.h"

enum { PAGE_COLOURS = 10, PAGE_MOST_BANDS = 4 };

void page_begin(Text *page, const char *title);
void page_end(Text *page);
void page_add_text(Text *page, const char *text);
void page_add_quoted(Text *page, const char *text);
/* <tag>text</tag> */
void page_add(Text *page, const char *tag, const char *text);

typedef struct {
  const char *title;
  const char *remark;          /* a sentence on how to read it, or NULL */
  const char *x_name, *y_name; /* the second may be NULL */
  Axis x, y;
  bool has_diagonal, marks_points; /* otherwise only a curve's last point is marked */
  bool is_wide;
  bool lacks_bands; /* its stairs have only values */
} Chart;

/* It has a legend if there are several curves. */
void page_add_chart(Text *page, const Chart *chart, const Curve *curves, size_t count);
/* A chart over rounds. `metric` is its title, and says how to write the heights. */
void page_add_curves(Text *page, const char *metric, const Curve *curves, size_t count);

enum { STAIR_VALUE, STAIR_LOW, STAIR_HIGH, STAIR_HEIGHTS };

/* Its heights, which are finite, hold from `x` to the next one's. */
typedef struct {
  double x, heights[STAIR_HEIGHTS];
  bool is_marked;
} Stair;

typedef struct {
  const char *name;
  Stair *steps; /* at least one */
  size_t count;
} Stairs;

/* Curves that move in steps. Up to PAGE_MOST_BANDS are each drawn in a band from low to high. */
void page_add_stairs(Text *page, const Chart *chart, const Stairs *all, size_t count);

/* These four are rows of a table. A bar runs from 0 to its value, and NaN has none. Its remarks
 * are a cell each, and end with NULL. */
void page_add_bar(Text *page, const char *name, double value, Axis axis,
                  const char *const *remarks);
/* A bar of each colour in turn, one above another. The remark may be NULL. */
void page_add_bars(Text *page, const char *name, const double *values, size_t count, Axis axis,
                   const char *remark);
/* The ticks of the bars around it. */
void page_add_scale(Text *page, Axis axis);
/* A bar with a colour for each share of a whole. */
void page_add_shares(Text *page, const char *name, const double *shares, size_t count,
                     const char *remark);
/* One entry of a legend. */
void page_add_key(Text *page, size_t colour, const char *name);

#endif
