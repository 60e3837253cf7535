/* Decides whether a table's cell is missing, a number, a date or a word. */
#ifndef HANSA_DATA_TABLE_CELL_READER_H
#define HANSA_DATA_TABLE_CELL_READER_H

#include <math.h>

#include "base/text.h"
#include "data/cells/memo.h"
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

/* How to read a cell that can show nothing new about one column of one file. Start from {0}. */
typedef struct {
  unsigned shapes;     /* of the numerals that need only be parsed and counted */
  double above, below; /* they lie between these, where no number marks a missing value */
  Memo memo;
  bool is_free_text; /* its words are too many to be of use, so they need not be told apart */
} Shortcuts;

/* All that is known of how a column is written. */
typedef struct {
  const char *name;
  Convention convention;
  Evidence evidence;
  NumbersMet numbers;
  Spellings
      spellings; /* of its words; it outlasts a reading. Its arena holds all the column's texts */
  size_t most_spellings;
  const char *unit; /* that the numbers must have, if that is known. "" is any but a percentage */
  const char *unit_owner; /* what has that unit; NULL is the model */
  StatedType stated;      /* by the file being read */
  Marks marks;
  Shortcuts shortcuts;
} ColumnReader;

/* Threads may read different columns at once, each with its own. */
typedef struct {
  const DataRequest *request;
  const TableFile *file;
  size_t line;
  Faults *faults;
  size_t most_remembered; /* texts of one column */
  Text composed, plain;
} CellReader;

typedef struct {
  enum { HOLDS_NOTHING, HOLDS_NUMBER, HOLDS_DATE, HOLDS_WORD } holds;
  double number;     /* for a date, its days */
  const char *text;  /* valid until the reader's next use */
  uint32_t spelling; /* a word's code among the column's spellings, or NO_LEVEL */
  uint32_t typed;    /* the same, before another spelling stands for it */
  uint32_t *memory;  /* NULL, or the caller's to fill for this text until the reader's next use: it
                        starts as 0, and may come back with the same text */
} Content;

/* cell_read, less its shortcut for numerals. */
bool cell_read_any(CellReader *reader, ColumnReader *column, const char *text, Content *content,
                   Error *error);

/* Whether a numeral of that shape can show nothing new, and so need only be counted. */
static inline bool shortcuts_cover(const Shortcuts *known, unsigned shape, double number) {
  return (known->shapes & shape) != 0 && number > known->above && number < known->below;
}

/* Counts such numerals. `largest_bare` is as in Marks. */
static inline void cell_count_numerals(ColumnReader *column, size_t count, double largest_bare) {
  column->evidence.numerals += count;
  if (largest_bare > column->marks.largest_bare) column->marks.largest_bare = largest_bare;
}

/* By the column's convention, to whose evidence it adds. An ambiguous cell is a fault, and not a
 * failure. */
static inline bool cell_read(CellReader *reader, ColumnReader *column, const char *text,
                             Content *content, Error *error) {
  double number = 0;
  unsigned shape = column->shortcuts.shapes != 0 ? number_parse_shape(text, &number) : SHAPE_NONE;
  if (!shortcuts_cover(&column->shortcuts, shape, number))
    return cell_read_any(reader, column, text, content, error);
  cell_count_numerals(column, 1, shape == SHAPE_BARE ? fabs(number) : 0);
  *content = (Content){HOLDS_NUMBER, number, text, NO_LEVEL, NO_LEVEL, NULL};
  return true;
}

bool cell_is_marker(const CellReader *reader, const Convention *convention, const char *text);

/* Notes a cell of the current line, with a copy of its text, unless one is noted already. */
bool cell_sight(const CellReader *reader, const ColumnReader *column, const char *text,
                Sighting *sighting, Error *error);
/* Adds the faults that show only once the whole of a file's column has been read. */
bool cell_end_file(CellReader *reader, ColumnReader *column, Error *error);
void column_reader_destroy(ColumnReader *column);
void cell_reader_destroy(CellReader *reader);

#endif
