#include "render/page.h"

#include <math.h>
#include <string.h>

#include "render/metric_text.h"

enum {
  WIDTH = 440,
  HEIGHT = 280,
  LEFT = 72,
  RIGHT = 420,
  TOP = 10,
  BOTTOM = 236,
  MOST_POINTS = 500
};

static const char *colour_of(size_t index) {
  static const char *const colours[PAGE_COLOURS] = {"#2f6fb3", "#e08a1e", "#2a9d7a", "#c8503f",
                                                    "#8a6bbe", "#8c6a4f", "#d176ad", "#7f8790",
                                                    "#a6a628", "#3bb0c9"};
  return colours[index % COUNT_OF(colours)];
}

/* A file's name need not be UTF-8, and the page must be. */
void page_add_text(Text *page, const char *text) {
  for (const char *end = text + strlen(text); text < end; text++) {
    for (const char *stray = text + text_utf8_length(text, (size_t)(end - text)); text < stray;
         text++)
      if (strchr("<>&\"'", *text) != NULL)
        text_add(page, "&#%d;", *text);
      else
        text_add_bytes(page, text, 1);
    if (text == end) break;
    text_add(page, "\ufffd");
  }
}

void page_add_quoted(Text *page, const char *text) {
  text_add(page, "&ldquo;");
  page_add_text(page, text);
  text_add(page, "&rdquo;");
}

void page_add(Text *page, const char *tag, const char *text) {
  text_add(page, "<%s>", tag);
  page_add_text(page, text);
  text_add(page, "</%s>\n", tag);
}

void page_begin(Text *page, const char *title) {
  text_add(
      page, "%s",
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\"\n"
      " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<style>\n"
      ":root{color-scheme:light dark;print-color-adjust:exact}\n"
      "body{font:15px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em}\n"
      "h1{font-size:1.6em;margin-bottom:0} h3{font-size:1.05em;margin:1.6em 0 0}\n"
      "h2{font-size:1.3em;margin:1.8em 0 .3em;border-bottom:1px solid #8886}\n"
      "h2,h3{break-after:avoid} figure,tr{break-inside:avoid} p{margin:.4em 0 .7em}\n"
      "h1,td:first-child,pre{overflow-wrap:anywhere} table{border-collapse:collapse}\n"
      "td,th{padding:.15em 1.2em .15em 0;text-align:left;font-variant-numeric:tabular-nums}\n"
      ".numbers td+td,.numbers th+th{text-align:right} .total{border-top:1px solid #8886}\n"
      ".wide{overflow-x:auto;width:max(100%,50vw + 50% - 2em)} .none{color:#888}\n"
      "@media print{.wide{overflow:visible;width:auto} .sheet{font-size:11px}}\n"
      ".matrix td,.matrix th{padding:.4em 1em;text-align:center;max-width:12em}\n"
      ".matrix th{overflow-wrap:break-word} .matrix "
      "th:first-child{text-align:left;padding-left:0}\n"
      ".large{font-size:13px} .large td,.large th{padding:.2em .5em}\n"
      ".names th{vertical-align:bottom}\n"
      ".large .names span{writing-mode:vertical-rl;rotate:180deg;max-height:10em;text-align:left}\n"
      "pre{white-space:pre-wrap;background:#8882;padding:.8em;border-radius:6px}\n"
      "figure{display:inline-block;vertical-align:top;margin:.7em 1em 0 0;width:min(440px,100%)}\n"
      "figcaption{font-weight:600} figure p{font-size:.9em;margin:0}\n"
      "svg text{font-size:12px;fill:currentColor} summary{cursor:pointer;margin:.5em 0}\n"
      ".bar,.scale{display:flex;position:relative;width:min(360px,40vw);height:14px}\n"
      ".bar{background:#8882} .scale{font-size:12px;margin-bottom:.6em}\n"
      ".scale span{position:absolute;translate:-50%;white-space:nowrap}\n"
      ".levels .bar,.levels .scale{width:min(230px,40vw)} .levels td{padding-right:.8em}\n"
      ".bar+.bar{margin-top:1px} .bar.thin{height:6px}\n"
      "figcaption{overflow-wrap:anywhere}\n"
      ".key{margin-right:1em;display:inline-block;overflow-wrap:anywhere}\n"
      "aside{border-left:4px solid #e08a1e;background:#e08a1e18;padding:.5em 1em .1em;margin:1em "
      "0}\n"
      "p,h3,small{overflow-wrap:break-word} small{display:block;margin:.4em 0;opacity:.8}\n"
      ".facts{margin:.8em 0 1.2em} .facts th,.facts td{vertical-align:top}\n"
      ".facts th{white-space:nowrap;min-width:7em} .facts td,code{overflow-wrap:anywhere}\n"
      ".sheet{margin-top:.5em} .sheet th{vertical-align:bottom;border-bottom:1px solid #888}\n"
      ".sheet tbody{border-bottom:1px solid #888} .sheet "
      "td:first-child{min-width:11em} .long{white-space:normal} .long span{white-space:nowrap}\n"
      ".sheet .number{text-align:right} td.number{white-space:nowrap}\n"
      ".indented td:first-child{padding-left:1.2em} .heading,.sum{font-weight:600}\n"
      ".sheet .forest{position:relative;padding:0 .6em 0 0;width:300px} "
      "th.forest{text-align:center}\n"
      ".forest i{position:absolute;top:0;bottom:0;border-left:1px solid #888}\n"
      ".forest svg{display:block;position:relative;overflow:visible;fill:#2f6fb3}\n"
      ".forest line{stroke:#2f6fb3;stroke-width:1.5} tfoot .forest "
      "line{stroke:#888;stroke-width:1}\n"
      ".forest polygon{fill:#c8503f;stroke:#c8503f}\n</style>\n");
  page_add(page, "title", title);
  text_add(page, "</head><body>\n");
  page_add(page, "h1", title);
}

void page_end(Text *page) { text_add(page, "</body></html>\n"); }

void page_add_key(Text *page, size_t colour, const char *name) {
  text_add(page, "<span class=\"key\"><span style=\"color:%s\">&#9632;</span> ", colour_of(colour));
  page_add_text(page, name);
  text_add(page, "</span>\n");
}

/* ---- Charts ---- */

static double across(const Chart *chart, double x) {
  return LEFT + (RIGHT - LEFT) * axis_share(chart->x, x);
}
static double down(const Chart *chart, double y) {
  return BOTTOM - (BOTTOM - TOP) * axis_share(chart->y, y);
}

static void add_axes(Text *page, const Chart *chart) {
  for (int i = 0; i <= axis_step_count(chart->y); i++) {
    double y = down(chart, axis_tick(chart->y, i));
    text_add(page, "<path d=\"M%d %.1fH%d\" stroke=\"#8884\"/>", LEFT, y, RIGHT);
    text_add(page, "<text class=\"y\" x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
             LEFT - 6, y + 4, axis_label(chart->y, i).text);
  }
  for (int i = 0; i <= axis_step_count(chart->x); i++) {
    double x = across(chart, axis_tick(chart->x, i));
    text_add(page, "<path d=\"M%.1f %dv4\" stroke=\"#888\"/>", x, BOTTOM);
    text_add(page, "<text class=\"x\" x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x,
             BOTTOM + 18, axis_label(chart->x, i).text);
  }
  text_add(page, "<g transform=\"translate(%d %d)\" text-anchor=\"middle\">", (LEFT + RIGHT) / 2,
           HEIGHT - 7);
  page_add(page, "text", chart->x_name);
  text_add(page, "</g>");
  if (chart->y_name != NULL) {
    text_add(page, "<g transform=\"translate(12 %d) rotate(-90)\" text-anchor=\"middle\">",
             (TOP + BOTTOM) / 2);
    page_add(page, "text", chart->y_name);
    text_add(page, "</g>");
  }
  if (chart->has_diagonal)
    text_add(page, "<path d=\"M%d %dL%d %d\" stroke=\"#888\" stroke-dasharray=\"5 4\"/>\n", LEFT,
             BOTTOM, RIGHT, TOP);
}

/* `side` is how many spreads above the curve they lie. Below it, they run backward. */
static void add_points(Text *page, const Chart *chart, const Curve *curve, int side) {
  size_t every = curve->count / MOST_POINTS + 1;
  for (size_t i = 0; i < curve->count; i++) {
    Point point = curve->points[side < 0 ? curve->count - 1 - i : i];
    if (i % every == 0 || i + 1 == curve->count)
      text_add(page, "%.1f,%.1f ", across(chart, point.x),
               down(chart, point.y + side * point.spread));
  }
}

static void add_curve(Text *page, const Chart *chart, const Curve *curve, const char *colour) {
  bool has_spread = false;
  for (size_t i = 0; i < curve->count; i++) has_spread |= curve->points[i].spread > 0;
  if (has_spread) {
    text_add(page, "<polygon fill=\"%s\" opacity=\".2\" points=\"", colour);
    add_points(page, chart, curve, 1);
    add_points(page, chart, curve, -1);
    text_add(page, "\"/>\n");
  }
  text_add(page, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" points=\"", colour);
  add_points(page, chart, curve, 0);
  text_add(page, "\"/>\n");
  for (size_t i = chart->marks_points ? 0 : curve->count - 1; i < curve->count; i++)
    text_add(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"/>\n",
             across(chart, curve->points[i].x), down(chart, curve->points[i].y), colour);
}

static void begin_chart(Text *page, const Chart *chart) {
  text_add(page, chart->is_wide ? "<figure style=\"width:min(640px,100%%)\">" : "<figure>");
  page_add(page, "figcaption", chart->title);
  /* A long last label reaches into the margin. */
  text_add(page, "<svg viewBox=\"0 0 %d %d\"%s role=\"img\" aria-label=\"", WIDTH, HEIGHT,
           strlen(axis_label(chart->x, axis_step_count(chart->x)).text) > 5
               ? " overflow=\"visible\""
               : "");
  page_add_text(page, chart->title);
  text_add(page, "\">\n");
  add_axes(page, chart);
}

void page_add_chart(Text *page, const Chart *chart, const Curve *curves, size_t count) {
  begin_chart(page, chart);
  for (size_t i = 0; i < count; i++)
    if (curves[i].count > 0) add_curve(page, chart, &curves[i], colour_of(i));
  text_add(page, "</svg>\n");
  for (size_t i = 0; count > 1 && i < count; i++) page_add_key(page, i, curves[i].name);
  if (chart->remark != NULL) page_add(page, "p", chart->remark);
  text_add(page, "</figure>\n");
}

/* Across and then up or down to each height or, in reverse, the same line from its end. */
static void add_stairs(Text *page, const Chart *chart, const Stairs *stairs, size_t height,
                       bool in_reverse) {
  for (size_t i = 1; i < stairs->count; i++) {
    const Stair *to = &stairs->steps[in_reverse ? stairs->count - 1 - i : i];
    text_add(page, in_reverse ? "V%.1f" : "H%.1f",
             in_reverse ? down(chart, to->heights[height]) : across(chart, to->x));
    text_add(page, in_reverse ? "H%.1f" : "V%.1f",
             in_reverse ? across(chart, to->x) : down(chart, to->heights[height]));
  }
}

static void add_staircase(Text *page, const Chart *chart, const Stairs *stairs, const char *colour,
                          bool has_band) {
  double x = across(chart, stairs->steps[0].x), y = down(chart, stairs->steps[0].heights[0]);
  if (has_band) {
    text_add(page, "<path fill=\"%s\" opacity=\".15\" d=\"M%.1f %.1f", colour, x, y);
    add_stairs(page, chart, stairs, STAIR_HIGH, false);
    add_stairs(page, chart, stairs, STAIR_LOW, true);
    text_add(page, "z\"/>\n");
  }
  text_add(page, "<path fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" d=\"M%.1f %.1f", colour, x,
           y);
  add_stairs(page, chart, stairs, STAIR_VALUE, false);
  text_add(page, "\"/>\n<path stroke=\"%s\" stroke-width=\".7\" d=\"M0 0", colour);
  for (const Stair *step = stairs->steps; step < stairs->steps + stairs->count; step++)
    if (step->is_marked)
      text_add(page, "M%.1f %.1fv6", across(chart, step->x), down(chart, step->heights[0]) - 3);
  text_add(page, "\"/>\n");
}

void page_add_stairs(Text *page, const Chart *chart, const Stairs *all, size_t count) {
  begin_chart(page, chart);
  for (size_t i = 0; i < count; i++)
    add_staircase(page, chart, &all[i], colour_of(i),
                  count <= PAGE_MOST_BANDS && !chart->lacks_bands);
  text_add(page, "</svg>\n");
  for (size_t i = 0; count > 1 && i < count; i++) page_add_key(page, i, all[i].name);
  if (chart->remark != NULL) page_add(page, "p", chart->remark);
  text_add(page, "</figure>\n");
}

void page_add_curves(Text *page, const char *metric, const Curve *curves, size_t count) {
  Extent extent = curves_extent(curves, count);
  /* Seen too closely, a curve that has settled would seem to swing. */
  if (count == 1 && extent.low > 0) extent.low = fmin(extent.low, 0.9 * extent.high);
  page_add_chart(page,
                 &(Chart){metric_title(metric).text, .x_name = "round",
                          .x = axis_of_counts(extent.right),
                          .y = axis_covering(metric, extent.low, extent.high)},
                 curves, count);
}

/* ---- Bars ---- */

static void begin_bar(Text *page, const char *name, bool is_thin) {
  text_add(page, "<tr>");
  page_add(page, "td", name);
  text_add(page, "<td><div class=\"bar%s\">", is_thin ? " thin" : "");
}

static void end_bar(Text *page, const char *const *remarks) {
  text_add(page, "</div></td>");
  for (; *remarks != NULL; remarks++) page_add(page, "td", *remarks);
  text_add(page, "</tr>\n");
}

static void fill_bar(Text *page, double value, Axis axis, size_t colour) {
  double zero = axis_share(axis, 0), end = axis_share(axis, value);
  if (isfinite(end))
    text_add(page, "<div style=\"width:%.2f%%;margin-left:%.2f%%;background:%s\"></div>",
             100 * fabs(end - zero), 100 * fmin(zero, end), colour_of(colour));
}

void page_add_bar(Text *page, const char *name, double value, Axis axis,
                  const char *const *remarks) {
  begin_bar(page, name, false);
  fill_bar(page, value, axis, 0);
  end_bar(page, remarks);
}

void page_add_bars(Text *page, const char *name, const double *values, size_t count, Axis axis,
                   const char *remark) {
  begin_bar(page, name, count > 1);
  for (size_t i = 0; i < count; i++) {
    if (i > 0) text_add(page, "</div><div class=\"bar thin\">");
    fill_bar(page, values[i], axis, i);
  }
  end_bar(page, (const char *[]){remark, NULL});
}

void page_add_scale(Text *page, Axis axis) {
  text_add(page, "<tr><td></td><td><div class=\"scale\">");
  for (int i = 0, count = axis_step_count(axis); i <= count; i++)
    text_add(page, "<span style=\"left:%.2f%%\">%s</span> ", 100.0 * i / count,
             axis_label(axis, i).text);
  text_add(page, "</div></td></tr>\n");
}

void page_add_shares(Text *page, const char *name, const double *shares, size_t count,
                     const char *remark) {
  begin_bar(page, name, false);
  for (size_t i = 0; i < count; i++)
    if (shares[i] > 0)
      text_add(page, "<div style=\"width:%.2f%%;background:%s\"></div>", 100 * shares[i],
               colour_of(i));
  end_bar(page, (const char *[]){remark, NULL});
}
