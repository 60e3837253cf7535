/* Decides whether a table's cell is missing, a number, a date or a word. */
#ifndef HANSA_DATA_TABLE_CELL_READER_H
#define HANSA_DATA_TABLE_CELL_READER_H

#include "base/text.h"
#include "data/table/convention.h"
#include "data/table/file.h"

/* What one column of one file has shown of its decimal mark. Start from {0}. */
typedef struct {
  bool shown[MARK_COUNT];
  double largest_bare;     /* of the numbers with no mark */
  DecimalMark assumed;     /* to read a cell such as 1.234 */
  Sighting decimal, round; /* such cells that were read as decimals unasked; the second ends in 0 */
} Marks;

/* What one reading has found of a column's numbers. Start from {0}. */
typedef struct {
  Sighting plain, unit; /* the first other than 0 with no unit, and the first with one */
  bool has_mark_fault, has_unit_fault;
} NumbersMet;

/* All that is known of how a column is written. */
typedef struct {
  const char *name;
  Convention convention;
  Evidence evidence;
  NumbersMet numbers;
  Spellings spellings; /* of its words; it outlasts a reading */
  size_t most_spellings;
  const char *unit; /* that the numbers must have, if that is known. "" is any but a percentage */
  const char *unit_owner; /* what has that unit; NULL is the model */
  StatedType stated;      /* by the file being read */
  Marks marks;
} ColumnReader;

typedef struct {
  const DataRequest *request;
  const TableFile *file;
  size_t line;
  Faults *faults;
  Text composed, plain;
} CellReader;

typedef struct {
  enum { HOLDS_NOTHING, HOLDS_NUMBER, HOLDS_DATE, HOLDS_WORD } holds;
  double number;     /* for a date, its days */
  const char *text;  /* valid until the reader's next use */
  uint32_t spelling; /* a word's code among the column's spellings, or NO_LEVEL */
} Content;

/* By the column's convention, to whose evidence it adds. An ambiguous cell is a fault, and not a
 * failure. */
bool cell_read(CellReader *reader, ColumnReader *column, const char *text, Content *content,
               Error *error);

bool cell_is_marker(const CellReader *reader, const Convention *convention, const char *text);

/* Notes a cell of the current line, with a copy of its text, unless one is noted already. */
bool cell_sight(const CellReader *reader, const char *text, Sighting *sighting, Error *error);
/* Adds the faults that show only once the whole of a file's column has been read. */
bool cell_end_file(CellReader *reader, ColumnReader *column, Error *error);
void cell_reader_destroy(CellReader *reader);

#endif
