/* A table of results, which is described once and then drawn for a terminal, on a page or as CSV.
 * Users' text in it stays text in all three.
 *
 *   Sheet sheet = {.name = "means", .title = "Mean age"};
 *   sheet_add_column(&sheet, SHEET_WORDS, "Group", "group");
 *   sheet_add_column(&sheet, SHEET_NUMBERS, "Mean", "mean");
 *   sheet_add_row(&sheet, SHEET_PLAIN);
 *   sheet_add_text(&sheet, "%s", group);
 *   sheet_add_number(&sheet, mean, number_label(mean, 4));
 *   sheet_draw(&sheet, &text);
 *   sheet_destroy(&sheet);
 *
 * Running out of memory is remembered, and fails the Text that the sheet is drawn into. */
#ifndef HANSA_RENDER_SHEET_H
#define HANSA_RENDER_SHEET_H

#include "base/list.h"
#include "base/text.h"
#include "formats/json.h"
#include "render/forest.h"
#include "render/number_text.h"

typedef enum {
  SHEET_WORDS,       /* set to the left */
  SHEET_NUMBERS,     /* set to the right; the cells may be text, such as "12 (30.0%)" */
  SHEET_FOREST,      /* a forest plot, whose cells are marks */
  SHEET_RATIO_FOREST /* the same, where the marks are logarithms and the ticks are ratios */
} SheetColumnKind;

typedef enum {
  SHEET_PLAIN,
  SHEET_INDENTED, /* such as a level, under its variable */
  SHEET_HEADING,  /* only for people: CSV leaves it out */
  SHEET_TOTAL     /* stands out from the rows above it */
} SheetRowKind;

/* Texts are places in the sheet's `texts`, where 0 is none. */
typedef struct {
  SheetColumnKind kind;
  size_t heading, key;
} SheetColumn;

typedef struct {
  size_t text;
  bool is_number, is_mark;
  double number;
  Mark mark;
} SheetCell;

typedef struct {
  SheetRowKind kind;
  size_t first, count; /* of its cells */
} SheetRow;

/* Start with the first three, which are borrowed and may be NULL. */
typedef struct {
  const char *name;   /* of its CSV file, without .csv */
  const char *title;  /* above it */
  const char *remark; /* below it, on how to read it */
  LIST(SheetColumn) columns;
  LIST(SheetRow) rows;
  LIST(SheetCell) cells;
  Text texts;
} Sheet;

void sheet_destroy(Sheet *sheet);

/* People see the columns that have a heading, and CSV has those with a key. Either may be NULL, so
 * "1.5 (1.1 to 2.1)" can be one column for people and three in CSV. Both are copied. */
void sheet_add_column(Sheet *sheet, SheetColumnKind kind, const char *heading, const char *key);
/* Its cells follow, one for each column in turn. Those that are left out at its end are empty. */
void sheet_add_row(Sheet *sheet, SheetRowKind kind);

void sheet_add_text(Sheet *sheet, const char *format, ...) PRINTF_LIKE(2, 3);
/* People see the label. CSV has every digit of the number, or nothing for NaN. */
void sheet_add_number(Sheet *sheet, double number, Label label);
void sheet_add_mark(Sheet *sheet, Mark mark);
void sheet_add_empty(Sheet *sheet, size_t count);

/* Each line starts with a newline, and the last has none at its end. */
void sheet_draw(const Sheet *sheet, Text *text);
void sheet_add_to_page(const Sheet *sheet, Text *page);
void sheet_add_csv(const Sheet *sheet, Text *text);
/* What CSV has, as HANSA_EVENT_TABLE describes it, for json_object_put. An empty cell is null. */
json_object *sheet_to_json(const Sheet *sheet, Error *error);

#endif
