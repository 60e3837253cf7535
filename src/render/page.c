#include "render/page.h"

#include <math.h>
#include <string.h>

#include "render/metric_text.h"

enum { LEFT = 58, RIGHT = 424, TOP = 10, BOTTOM = 210, TICKS = 4, MOST_POINTS = 500 };

static const char *colour_of(size_t index) {
  static const char *const colours[] = {"#2f6fb3", "#e08a1e", "#2a9d7a", "#c8503f", "#8a6bbe",
                                        "#8c6a4f", "#d176ad", "#7f8790", "#a6a628", "#3bb0c9"};
  return colours[index % COUNT_OF(colours)];
}

void page_add_text(Text *page, const char *text) {
  for (; *text != '\0'; text++)
    if (strchr("<>&\"'", *text) != NULL)
      text_add(page, "&#%d;", *text);
    else
      text_add_bytes(page, text, 1);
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
      ":root{color-scheme:light dark}\n"
      "body{font:15px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em}\n"
      "h1{font-size:1.6em;margin-bottom:0} h2{font-size:1.15em;margin:1.6em 0 .3em}\n"
      "h1,td,pre{overflow-wrap:anywhere} table{border-collapse:collapse}\n"
      "td,th{padding:.15em 1.2em .15em 0;text-align:left;font-variant-numeric:tabular-nums}\n"
      "pre{white-space:pre-wrap;background:#8882;padding:.8em;border-radius:6px}\n"
      "figure{display:inline-block;vertical-align:top;margin:.5em 1em 0 0;width:min(440px,100%)}\n"
      "figcaption{font-weight:600} svg text{font-size:11px;fill:currentColor}\n"
      ".bar{display:flex;width:min(360px,40vw);height:14px;background:#8882}\n"
      ".key{margin-right:1em;display:inline-block}\n</style>\n");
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

static double across(Extent extent, double x) {
  return LEFT + (RIGHT - LEFT) * (x - extent.left) / (extent.right - extent.left);
}
static double down(Extent extent, double y) {
  return BOTTOM - (BOTTOM - TOP) * (y - extent.low) / (extent.high - extent.low);
}

static void add_axes(Text *page, const char *metric, Extent extent) {
  for (int i = 0; i <= TICKS; i++) {
    double y = extent.low + (extent.high - extent.low) * i / TICKS,
           x = rint(extent.left + (extent.right - extent.left) * i / TICKS);
    text_add(page, "<path d=\"M%d %.1fH%d\" stroke=\"#8884\"/>", LEFT, down(extent, y), RIGHT);
    text_add(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>", LEFT - 6,
             down(extent, y) + 4, metric_display(metric, y).text);
    text_add(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s%.0f</text>\n",
             across(extent, x), BOTTOM + 16, i == 0 ? "round " : "", x);
  }
}

/* `side` is how many spreads above the curve they lie. Below it, they run backward. */
static void add_points(Text *page, const Curve *curve, Extent extent, int side) {
  size_t every = curve->count / MOST_POINTS + 1;
  for (size_t i = 0; i < curve->count; i++) {
    Point point = curve->points[side < 0 ? curve->count - 1 - i : i];
    if (i % every == 0 || i + 1 == curve->count)
      text_add(page, "%.1f,%.1f ", across(extent, point.x),
               down(extent, point.y + side * point.spread));
  }
}

void page_add_curves(Text *page, const char *metric, const Curve *curves, size_t count) {
  Extent extent = curves_extent(curves, count);
  text_add(page, "<figure>");
  page_add(page, "figcaption", metric_title(metric).text);
  text_add(page, "<svg viewBox=\"0 0 440 232\" role=\"img\">\n");
  add_axes(page, metric, extent);
  for (size_t i = 0; i < count; i++) {
    if (curves[i].count == 0) continue;
    Point last = curves[i].points[curves[i].count - 1];
    text_add(page, "<polygon fill=\"%s\" opacity=\".2\" points=\"", colour_of(i));
    add_points(page, &curves[i], extent, 1);
    add_points(page, &curves[i], extent, -1);
    text_add(page, "\"/>\n<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" points=\"",
             colour_of(i));
    add_points(page, &curves[i], extent, 0);
    text_add(page, "\"/><circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"/>\n",
             across(extent, last.x), down(extent, last.y), colour_of(i));
  }
  text_add(page, "</svg>\n");
  for (size_t i = 0; count > 1 && i < count; i++) page_add_key(page, i, curves[i].name);
  text_add(page, "</figure>\n");
}

void page_add_bar(Text *page, const char *name, const double *shares, size_t count,
                  const char *remark) {
  text_add(page, "<tr>");
  page_add(page, "td", name);
  text_add(page, "<td><div class=\"bar\">");
  for (size_t i = 0; i < count; i++)
    if (shares[i] > 0)
      text_add(page, "<div style=\"width:%.2f%%;background:%s\"></div>", 100 * shares[i],
               colour_of(i));
  text_add(page, "</div></td>");
  page_add(page, "td", remark);
  text_add(page, "</tr>\n");
}
