/* What a workbook's sheets share: their list, the strings, and the formats of numbers. */
#ifndef HANSA_CONVERT_WORKBOOK_BOOK_H
#define HANSA_CONVERT_WORKBOOK_BOOK_H

#include "base/arena.h"
#include "base/list.h"
#include "convert/workbook/archive.h"
#include "convert/workbook/number_format.h"

typedef struct {
  const char *name;
  const char *part; /* NULL for a chart, or anything else that has no cells */
  bool is_hidden;
} Tab;

typedef struct {
  Archive archive;
  Arena arena;
  LIST(Tab) tabs;
  bool counts_from_1904;
  bool awaits_calculation; /* its writer asks for every formula to be worked out on opening */
  LIST(NumberFormat) styles;
  Text texts;             /* of the strings, and after them of the cells; each ends with a NUL */
  LIST(uint32_t) strings; /* where each starts */
} Book;

/* Close it even if this fails. */
bool book_open(Book *book, const Conversion *conversion, Error *error);
void book_close(Book *book);
/* Ends the text that was added from `start` on, and turns each _x000D_ in it into its character. */
bool book_end_text(Book *book, size_t start, Error *error);

/* Collects a string's text, which may be in runs, and leaves out the readings that Japanese text
 * has. A reader passes it each element within the string. Start from {0}. */
typedef struct {
  bool in_reading;
} Runs;

void runs_open(Runs *runs, XmlReader *reader, const char *name, Text *text);
void runs_close(Runs *runs, XmlReader *reader, const char *name);

#endif
