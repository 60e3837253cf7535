/* Decides whether a table's cell is missing, a number or a word. */
#ifndef HANSA_DATA_TABLE_CELL_READER_H
#define HANSA_DATA_TABLE_CELL_READER_H

#include "base/text.h"
#include "data/table/file.h"

/* What one column of one file has shown of its decimal mark. Start from {0}. */
typedef struct {
  bool shown[MARK_COUNT];
  DecimalMark assumed; /* to read a cell such as 1.234 */
} Marks;

typedef struct {
  const DataRequest *request;
  const TableFile *file;
  size_t line;
  Text composed;
  Spelling spelling;
} CellReader;

typedef struct {
  enum { HOLDS_NOTHING, HOLDS_NUMBER, HOLDS_WORD } holds;
  double number;
  DecimalMark mark;
  const char *text; /* valid until the reader's next use */
} Content;

/* Without `marks`, nothing is a number. */
bool cell_read(CellReader *reader, const char *text, Marks *marks, Content *content, Error *error);
/* The name of the cell's category: 1.0 is the same category as 1, but 007 is not 7. */
const char *cell_category(CellReader *reader, const Content *content);

#endif
