/* Splits delimited text, such as CSV, into records. A line ends with LF, CR or both. A quote opens
 * a quoted cell only at a cell's start, so the one in 5" nail is text. Spaces and tabs may stand
 * around the quotes. */
#ifndef HANSA_DATA_RECORDS_DELIMITED_H
#define HANSA_DATA_RECORDS_DELIMITED_H

#include "data/records/records.h"

typedef struct {
  char delimiter;
  bool is_lenient; /* a misplaced quote within a quoted cell is text too */
  bool is_whole;   /* nothing follows the text, so its last line need not end */
} Splitting;

typedef enum { QUOTE_CLOSES, QUOTE_STAYS_OPEN, QUOTE_IS_BAD } QuoteEnd;

/* Splits records->bytes in place, from a record's start to the last record that ends. If a quote
 * does not close at its cell's end, it stops at that cell's line, and `last` says why. */
bool delimited_split(Records *records, size_t from, Splitting how, QuoteEnd *last, Error *error);

/* Finds where text that starts with a record can be cut, so that threads can split the two parts
 * at once: just past a late record's end, or 0 if none ends. Text with a bad quote may be cut
 * anywhere after that. */
size_t delimited_find_cut(const char *text, size_t length, char delimiter);

#endif
