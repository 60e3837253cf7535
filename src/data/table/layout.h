/* Works out how a table was saved from its first lines: the delimiter, the decimal mark, and any
 * title lines. */
#ifndef HANSA_DATA_TABLE_LAYOUT_H
#define HANSA_DATA_TABLE_LAYOUT_H

#include "data/cells/number.h"
#include "data/records/records.h"
#include "data/request.h"

enum { LAYOUT_SAMPLE = 200 }; /* records */

typedef struct {
  char delimiter;
  size_t skipped_lines; /* above the header */
  DecimalMark mark;     /* the one that most numbers show, or MARK_NONE */
} Layout;

/* `text` is the start of a table, or all of it if `whole`. A row that holds `known_name`, which
   may be NULL, is likely the header. */
bool layout_detect(const DataRequest *request, const char *known_name, const char *text,
                   size_t length, bool whole, Layout *layout, Error *error);
/* The line of the header, among a table's first records. */
size_t layout_find_header(const Records *sample, const char *known_name);
/* Where the text's first `count` lines end. */
size_t layout_skip_lines(const char *text, size_t length, size_t count);

#endif
