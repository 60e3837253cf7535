/* Puts a site's status, requests and log into words, for a terminal or for a page. Much of the text
 * in them is a caller's, and stays text in both. */
#ifndef HANSA_RENDER_SITE_RECORDS_H
#define HANSA_RENDER_SITE_RECORDS_H

#include "formats/json.h"

/* Where the words go. */
typedef struct {
  Text text;
  bool is_page;
} Document;

void site_status_draw(const json_object *status, Document *document);
/* Compiled stages are long, so they are shown only if `is_whole`. */
void site_request_draw(const json_object *request, bool is_whole, Document *document);

/* Tells a run of sums that left for one job as one line. Start from {0}. */
typedef struct {
  char time[32], until[32], job[16];
  size_t count, masked_count;
  double numbers, bytes, epsilon;
} LeftSums;

/* Adds the line, or table's row, of an entry of the log. NULL ends the log. */
void site_entry_draw(const json_object *entry, LeftSums *sums, Document *document);

#endif
