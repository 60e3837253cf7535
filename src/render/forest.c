#include "render/forest.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "render/axis.h"

/* Of a line on a page, in pixels. */
enum { WIDTH = 300, MARGIN = 14, HEIGHT = 22, MIDDLE = HEIGHT / 2 };

/* A site's or a vast interval this many times as wide as the middle one would flatten all the
 * others. */
static const double wide_factor = 6;
/* So would a ratio beyond this or its inverse. */
static const double far_ratio = 1000;

/* ---- The scale ---- */

static double width_of(const Mark *mark) {
  double width = mark->high - mark->low;
  return isnan(width) ? 0 : width;
}

static int by_width(const void *first, const void *second) {
  double a = width_of(first), b = width_of(second);
  return (a > b) - (a < b);
}

static void cover(Forest *forest, double value, double reach) {
  if (isnan(value)) return;
  forest->low = fmin(forest->low, fmax(value, -reach));
  forest->high = fmax(forest->high, fmin(value, reach));
}

static void add_tick(Forest *forest, double place, const char *label) {
  if (!(place >= forest->low && place <= forest->high) || forest->tick_count == FOREST_MOST_TICKS)
    return;
  snprintf(forest->labels[forest->tick_count], sizeof *forest->labels, "%.23s", label);
  forest->ticks[forest->tick_count++] = place;
}

static void add_even_ticks(Forest *forest, bool is_ratio) {
  Axis axis = is_ratio ? axis_covering(NULL, exp(forest->low), exp(forest->high))
                       : axis_covering(NULL, forest->low, forest->high);
  for (int i = 0; i <= axis_step_count(axis); i++) {
    double tick = (rint(axis.low / axis.step) + i) * axis.step;
    add_tick(forest, is_ratio ? log(tick) : tick, axis_label(axis, i).text);
  }
}

/* 1, 2 and 5 times the powers of ten, or only some of those powers. */
static void add_ratio_ticks(Forest *forest) {
  static const double multiples[] = {1, 2, 5};
  double first = forest->low / M_LN10, last = forest->high / M_LN10;
  int every = (int)ceil((last - first) / 5);
  for (int power = every * (int)floor(first / every); power <= last; power += every)
    for (size_t i = 0; i < (last - first <= 2.2 ? COUNT_OF(multiples) : 1); i++) {
      char label[24];
      snprintf(label, sizeof label, "%g", multiples[i] * pow(10, power));
      add_tick(forest, log(multiples[i]) + power * M_LN10, label);
    }
}

Forest forest_covering(Mark *marks, size_t count, bool is_ratio) {
  Forest forest = {0};
  if (count > 0) qsort(marks, count, sizeof *marks, by_width);
  bool has_near = false;
  for (size_t i = 0; i < count; i++)
    has_near |= marks[i].estimate != 0 && fabs(marks[i].estimate) < log(far_ratio);
  double reach = !is_ratio ? 1e300 : log(has_near ? far_ratio : 1e300);
  for (const Mark *mark = marks; mark < marks + count; mark++) {
    forest.heaviest = fmax(forest.heaviest, mark->weight);
    bool may_be_cut = mark->weight > 0 || (is_ratio && width_of(mark) > log(far_ratio));
    if (may_be_cut && width_of(mark) > wide_factor * width_of(&marks[count / 2])) continue;
    cover(&forest, mark->estimate, reach);
    cover(&forest, mark->low, reach);
    cover(&forest, mark->high, reach);
  }
  double spare = forest.high - forest.low > 1e-300 ? (forest.high - forest.low) / 25 : 1;
  forest.low -= spare, forest.high += spare;
  if (is_ratio && forest.high - forest.low > log(6))
    add_ratio_ticks(&forest);
  else
    add_even_ticks(&forest, is_ratio);
  return forest;
}

/* From 0 at the left end to 1 at the right, beyond which it does not go. */
static double share_of(const Forest *forest, double value) {
  return fmin(fmax((value - forest->low) / (forest->high - forest->low), 0), 1);
}

static bool holds(const Forest *forest, double value) {
  return value >= forest->low && value <= forest->high;
}

/* An estimate with no interval is its own ends. */
static Mark with_ends(const Mark *mark) {
  Mark whole = *mark;
  if (isnan(whole.low)) whole.low = whole.estimate;
  if (isnan(whole.high)) whole.high = whole.estimate;
  return whole;
}

/* ---- For a terminal ---- */

static long column_of(const Forest *forest, double value) {
  return lrint(share_of(forest, value) * (FOREST_COLUMNS - 1));
}

void forest_draw_mark(const Forest *forest, const Mark *mark, Text *text) {
  const char *cells[FOREST_COLUMNS];
  long none = column_of(forest, 0);
  for (long i = 0; i < FOREST_COLUMNS; i++) cells[i] = i == none ? "\u2502" : " ";
  if (mark != NULL && !isnan(mark->estimate)) {
    Mark whole = with_ends(mark);
    long first = column_of(forest, whole.low), last = column_of(forest, whole.high);
    /* Rounding must not make an interval seem to reach no effect. */
    for (long i = first; i <= last; i++)
      if (i != none)
        cells[i] = "\u2500";
      else if (whole.low <= 0 && whole.high >= 0)
        cells[i] = "\u253c";
    if (whole.low < forest->low) cells[0] = "<";
    if (whole.high > forest->high) cells[FOREST_COLUMNS - 1] = ">";
    if (holds(forest, whole.estimate))
      cells[column_of(forest, whole.estimate)] = whole.is_pooled ? "\u25c6" : "\u25a0";
  }
  for (size_t i = 0; i < FOREST_COLUMNS; i++) text_add(text, "%s", cells[i]);
}

/* A label is left out if it would touch another. */
static void place_label(const Forest *forest, size_t tick, char line[FOREST_COLUMNS]) {
  long length = (long)strlen(forest->labels[tick]),
       start = column_of(forest, forest->ticks[tick]) - (length - 1) / 2;
  start = start < 0 ? 0 : start + length > FOREST_COLUMNS ? FOREST_COLUMNS - length : start;
  for (long i = start > 0 ? start - 1 : 0; i <= start + length && i < FOREST_COLUMNS; i++)
    if (line[i] != ' ') return;
  memcpy(line + start, forest->labels[tick], (size_t)length);
}

void forest_draw_ticks(const Forest *forest, Text *text) {
  char line[FOREST_COLUMNS];
  memset(line, ' ', sizeof line);
  for (size_t i = 0; i < forest->tick_count; i++)
    if (column_of(forest, forest->ticks[i]) == column_of(forest, 0)) place_label(forest, i, line);
  for (size_t i = 0; i < forest->tick_count; i++) place_label(forest, i, line);
  text_add_bytes(text, line, sizeof line);
}

/* ---- On a page ---- */

static double across(const Forest *forest, double value) {
  return MARGIN + (WIDTH - 2 * MARGIN) * share_of(forest, value);
}

static void add_shapes(const Forest *forest, Mark mark, Text *page) {
  double left = across(forest, mark.low), right = across(forest, mark.high),
         middle = across(forest, mark.estimate),
         side = mark.weight > 0 ? fmax(14 * sqrt(mark.weight / forest->heaviest), 3) : 8;
  if (mark.is_pooled)
    text_add(page, "<polygon points=\"%.1f,%d %.1f,%d %.1f,%d %.1f,%d\"/>", left, MIDDLE, middle,
             MIDDLE - 7, right, MIDDLE, middle, MIDDLE + 7);
  else
    text_add(page, "<line x1=\"%.1f\" x2=\"%.1f\" y1=\"%d\" y2=\"%d\"/>", left, right, MIDDLE,
             MIDDLE);
  if (!mark.is_pooled && holds(forest, mark.estimate))
    text_add(page, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>",
             middle - side / 2, MIDDLE - side / 2, side, side);
  if (mark.low < forest->low) text_add(page, "<path d=\"M%d %dl7 -4v8z\"/>", MARGIN - 7, MIDDLE);
  if (mark.high > forest->high)
    text_add(page, "<path d=\"M%d %dl-7 -4v8z\"/>", WIDTH - MARGIN + 7, MIDDLE);
}

void forest_add_mark(const Forest *forest, const Mark *mark, Text *page) {
  text_add(page,
           "<i style=\"left:%.1fpx\"></i><svg width=\"%d\" height=\"%d\" aria-hidden=\"true\">",
           across(forest, 0), WIDTH, HEIGHT);
  if (mark != NULL && !isnan(mark->estimate)) add_shapes(forest, with_ends(mark), page);
  text_add(page, "</svg>");
}

void forest_add_ticks(const Forest *forest, Text *page) {
  text_add(page, "<svg width=\"%d\" height=\"%d\" aria-hidden=\"true\">", WIDTH, HEIGHT);
  double free_from = -INFINITY;
  for (size_t i = 0; i < forest->tick_count; i++) {
    double x = across(forest, forest->ticks[i]), half = 3.6 * (double)strlen(forest->labels[i]);
    text_add(page, "<line x1=\"%.1f\" x2=\"%.1f\" y2=\"5\"/>", x, x);
    if (x - half < free_from) continue;
    text_add(page, "<text x=\"%.1f\" y=\"18\" text-anchor=\"middle\">%s</text>", x,
             forest->labels[i]);
    free_from = x + half + 4;
  }
  text_add(page, "</svg>");
}
