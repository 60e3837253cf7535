/* The cells of one sheet that hold something, as text. */
#ifndef HANSA_CONVERT_WORKBOOK_SHEET_H
#define HANSA_CONVERT_WORKBOOK_SHEET_H

#include "convert/workbook/book.h"

enum { SHEET_COLUMNS = 16384 };

typedef enum {
  CELL_TEXT, /* also a date, a truth value or a padded number */
  CELL_NUMBER,
  CELL_ERROR,       /* such as #DIV/0! */
  CELL_UNCALCULATED /* a formula whose result was not saved */
} SheetCellKind;

typedef struct {
  uint32_t row;    /* from 1 */
  uint32_t text;   /* where it starts in the book's texts */
  uint16_t column; /* from 0 */
  uint8_t kind;
  bool is_formula : 1;
  bool sums_up : 1; /* its formula is of the cells above it, as a total is */
} SheetCell;

/* In order of row and then column. Start from {0}, and end with memory_free(items). */
typedef LIST(SheetCell) Sheet;

/* Stops after that many rows that hold something. A cell that is merged downwards is given in each
 * of its rows. */
bool sheet_read(Book *book, const Tab *tab, size_t most_rows, Sheet *sheet, Error *error);
/* The place after the last cell of the row that has the cell at `first`. */
size_t sheet_row_end(const Sheet *sheet, size_t first);

/* Such as C5. */
typedef struct {
  char text[16];
} CellName;

CellName sheet_cell_name(const SheetCell *cell);

#endif
