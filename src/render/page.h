/* Builds a self-contained HTML page with no scripts. Every text that is passed in is escaped. */
#ifndef HANSA_RENDER_PAGE_H
#define HANSA_RENDER_PAGE_H

#include "render/terminal.h"

void page_begin(Text *page, const char *title);
void page_end(Text *page);
void page_add_text(Text *page, const char *text);
/* <tag>text</tag> */
void page_add(Text *page, const char *tag, const char *text);
/* A chart over rounds. `metric` is its title, and says how to write the heights. */
void page_add_curves(Text *page, const char *metric, const Curve *curves, size_t count);
/* A table's row: a name, a bar with a colour for each share, and a remark. */
void page_add_bar(Text *page, const char *name, const double *shares, size_t count,
                  const char *remark);
/* One entry of a legend. */
void page_add_key(Text *page, size_t colour, const char *name);

#endif
