/* Draws the lines of a forest plot, which shows estimates and their intervals on one scale. A Sheet
 * sets each line beside its row. */
#ifndef HANSA_RENDER_FOREST_H
#define HANSA_RENDER_FOREST_H

#include "base/text.h"
#include "types/shape.h"

enum { FOREST_COLUMNS = 31, FOREST_MOST_TICKS = 8 };

typedef struct {
  double estimate, low, high; /* the ends are NaN if there is no interval */
  double weight;              /* its share of a pooled estimate, which sizes its square; or 0 */
  bool is_pooled;             /* it is a diamond */
} Mark;

/* The scale always includes 0, which is no effect. A mark that passes an end gets an arrow. */
typedef struct {
  double low, high;
  double heaviest;
  double ticks[FOREST_MOST_TICKS];
  char labels[FOREST_MOST_TICKS][24];
  size_t tick_count;
} Forest;

/* With `is_ratio` the marks are logarithms, and the ticks are ratios. It reorders the marks. */
Forest forest_covering(Mark *marks, size_t count, bool is_ratio);

/* For a terminal, FOREST_COLUMNS wide. A NULL mark leaves only the line of no effect. */
void forest_draw_mark(const Forest *forest, const Mark *mark, Text *text);
void forest_draw_ticks(const Forest *forest, Text *text);

/* The same for a cell of a page's table. */
void forest_add_mark(const Forest *forest, const Mark *mark, Text *page);
void forest_add_ticks(const Forest *forest, Text *page);

#endif
