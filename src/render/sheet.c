#include "render/sheet.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "formats/csv_text.h"
#include "render/page.h"

/* At a terminal, a longer first cell has a line to itself, and any other is cut. */
enum { WIDEST_FIRST = 40, WIDEST_CELL = 80, INDENT = 2, GAP = 2 };
enum { LONG_FIGURES = 26 };

void sheet_destroy(Sheet *sheet) {
  memory_free(sheet->columns.items);
  memory_free(sheet->rows.items);
  memory_free(sheet->cells.items);
  memory_free(sheet->texts.items);
  *sheet = (Sheet){0};
}

/* ---- Describing ---- */

/* Ends the text before, and gives the place of the next. */
static size_t begin_text(Sheet *sheet) {
  text_add_bytes(&sheet->texts, "", 1);
  return sheet->texts.count;
}

static size_t keep(Sheet *sheet, const char *text) {
  if (text == NULL) return 0;
  size_t place = begin_text(sheet);
  text_add(&sheet->texts, "%s", text);
  return place;
}

void sheet_add_column(Sheet *sheet, SheetColumnKind kind, const char *heading, const char *key) {
  SheetColumn column = {kind, .heading = keep(sheet, heading)};
  column.key = keep(sheet, key);
  if (!list_push(&sheet->columns, column, &(Error){0})) sheet->texts.failed = true;
}

void sheet_add_row(Sheet *sheet, SheetRowKind kind) {
  SheetRow row = {kind, sheet->cells.count, 0};
  if (!list_push(&sheet->rows, row, &(Error){0})) sheet->texts.failed = true;
}

static void add_cell(Sheet *sheet, SheetCell cell) {
  if (sheet->rows.count > 0 && list_push(&sheet->cells, cell, &(Error){0}))
    sheet->rows.items[sheet->rows.count - 1].count++;
  else
    sheet->texts.failed = true;
}

void sheet_add_text(Sheet *sheet, const char *format, ...) {
  add_cell(sheet, (SheetCell){.text = begin_text(sheet)});
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&sheet->texts, format, arguments);
  va_end(arguments);
}

void sheet_add_number(Sheet *sheet, double number, Label label) {
  add_cell(sheet, (SheetCell){keep(sheet, label.text), .is_number = true, .number = number});
}

void sheet_add_mark(Sheet *sheet, Mark mark) {
  add_cell(sheet, (SheetCell){.is_mark = true, .mark = mark});
}

void sheet_add_empty(Sheet *sheet, size_t count) {
  for (size_t i = 0; i < count; i++) add_cell(sheet, (SheetCell){0});
}

/* ---- What the three drawings share ---- */

static const char *text_at(const Sheet *sheet, size_t place) {
  return place > 0 ? sheet->texts.items + place : "";
}

static SheetCell cell_at(const Sheet *sheet, size_t row, size_t column) {
  SheetRow found = sheet->rows.items[row];
  return column < found.count ? sheet->cells.items[found.first + column] : (SheetCell){0};
}

static bool is_forest(SheetColumn column) { return column.kind >= SHEET_FOREST; }

typedef struct {
  size_t index;
  SheetColumn column;
  size_t width; /* at a terminal */
  Forest forest;
} Shown;

typedef struct {
  LIST(Shown) columns;
  bool has_forest;
} Layout;

static bool fit_forest(const Sheet *sheet, Shown *shown) {
  Mark *marks = memory_allocate(sheet->rows.count, sizeof *marks, &(Error){0});
  if (marks == NULL) return false;
  size_t count = 0;
  for (size_t row = 0; row < sheet->rows.count; row++)
    if (cell_at(sheet, row, shown->index).is_mark)
      marks[count++] = cell_at(sheet, row, shown->index).mark;
  shown->forest = forest_covering(marks, count, shown->column.kind == SHEET_RATIO_FOREST);
  memory_free(marks);
  return true;
}

/* The columns that people see. There are none if memory has run out, and then the text fails. */
static Layout lay_out(const Sheet *sheet, Text *text) {
  Layout layout = {0};
  bool ok = !sheet->texts.failed;
  for (size_t i = 0; ok && i < sheet->columns.count; i++) {
    Shown shown = {i, .column = sheet->columns.items[i]};
    if (shown.column.heading == 0) continue;
    layout.has_forest |= is_forest(shown.column);
    ok = (!is_forest(shown.column) || fit_forest(sheet, &shown)) &&
         list_push(&layout.columns, shown, &(Error){0});
  }
  if (!ok) layout.columns.count = 0, text->failed = true;
  return layout;
}

/* ---- For a terminal ---- */

static size_t width_of(const char *words, size_t most) {
  /* A failed text takes nothing, so this only measures. */
  return unicode_show(&(Text){.failed = true}, words, most);
}

static size_t indent_of(const Sheet *sheet, size_t row) {
  return sheet->rows.items[row].kind == SHEET_INDENTED ? INDENT : 0;
}

static void measure(const Sheet *sheet, Shown *shown, bool is_first) {
  shown->width = is_forest(shown->column)
                     ? FOREST_COLUMNS
                     : width_of(text_at(sheet, shown->column.heading), WIDEST_CELL);
  for (size_t row = 0; row < sheet->rows.count; row++) {
    size_t width = width_of(text_at(sheet, cell_at(sheet, row, shown->index).text), WIDEST_CELL) +
                   (is_first ? indent_of(sheet, row) : 0);
    if (width > shown->width && (!is_first || width <= WIDEST_FIRST)) shown->width = width;
  }
}

static void pad(Text *text, size_t count) { text_add(text, "%*s", (int)count, ""); }

static void draw_words(Text *text, const Shown *shown, const char *words) {
  size_t spare = shown->width - width_of(words, shown->width);
  bool is_left = shown->column.kind == SHEET_WORDS;
  pad(text, is_left ? 0 : spare);
  unicode_show(text, words, shown->width);
  pad(text, is_left ? spare : 0);
}

static void draw_first(Text *text, const Shown *shown, const char *words, size_t indent) {
  Shown rest = *shown;
  rest.width -= indent;
  pad(text, indent);
  if (width_of(words, SIZE_MAX) + indent <= shown->width) {
    draw_words(text, &rest, words);
    return;
  }
  unicode_show(text, words, SIZE_MAX);
  text_add(text, "\n");
  pad(text, GAP + shown->width);
}

static void trim_line(Text *text) {
  while (!text->failed && text->count > 0 &&
         (text->items[text->count - 1] == ' ' || text->items[text->count - 1] == '\n'))
    text->items[--text->count] = '\0';
}

static void draw_row(const Sheet *sheet, const Layout *layout, size_t row, Text *text) {
  text_add(text, "\n");
  for (size_t i = 0; i < layout->columns.count; i++) {
    const Shown *shown = &layout->columns.items[i];
    SheetCell cell = cell_at(sheet, row, shown->index);
    pad(text, GAP);
    if (is_forest(shown->column))
      forest_draw_mark(&shown->forest, cell.is_mark ? &cell.mark : NULL, text);
    else if (i == 0)
      draw_first(text, shown, text_at(sheet, cell.text), indent_of(sheet, row));
    else
      draw_words(text, shown, text_at(sheet, cell.text));
  }
  trim_line(text);
}

/* The line above the rows, or the one below them, which has only a forest's ticks. */
static void draw_margin(const Sheet *sheet, const Layout *layout, bool is_top, Text *text) {
  text_add(text, "\n");
  for (size_t i = 0; i < layout->columns.count; i++) {
    const Shown *shown = &layout->columns.items[i];
    pad(text, GAP);
    if (!is_top && is_forest(shown->column))
      forest_draw_ticks(&shown->forest, text);
    else
      draw_words(text, shown, is_top ? text_at(sheet, shown->column.heading) : "");
  }
  trim_line(text);
}

void sheet_draw(const Sheet *sheet, Text *text) {
  Layout layout = lay_out(sheet, text);
  for (size_t i = 0; i < layout.columns.count; i++)
    measure(sheet, &layout.columns.items[i], i == 0);
  if (sheet->title != NULL) draw_line(text, sheet->title);
  draw_margin(sheet, &layout, true, text);
  for (size_t row = 0; row < sheet->rows.count; row++) draw_row(sheet, &layout, row, text);
  if (layout.has_forest) draw_margin(sheet, &layout, false, text);
  if (sheet->remark != NULL) draw_line(text, sheet->remark);
  memory_free(layout.columns.items);
}

/* ---- On a page ---- */

static void begin_cell(Text *page, const char *tag, const Shown *shown) {
  static const char *const classes[] = {[SHEET_WORDS] = "",
                                        [SHEET_NUMBERS] = " class=\"number\"",
                                        [SHEET_FOREST] = " class=\"forest\"",
                                        [SHEET_RATIO_FOREST] = " class=\"forest\""};
  text_add(page, "<%s%s>", tag, classes[shown->column.kind]);
}

/* Quartiles or a long interval may go on the line below, so that the table still fits the page. */
static void add_figures(Text *page, const char *words) {
  const char *bracket = strlen(words) > LONG_FIGURES ? strstr(words, " (") : NULL;
  if (bracket == NULL) bracket = strstr(words, " [");
  if (bracket == NULL) {
    page_add_text(page, words);
    return;
  }
  Label estimate;
  snprintf(estimate.text, sizeof estimate.text, "%.*s", (int)(bracket - words), words);
  text_add(page, "<div class=\"long\">");
  page_add(page, "span", estimate.text);
  page_add(page, "span", bracket + 1);
  text_add(page, "</div>");
}

static void add_page_row(const Sheet *sheet, const Layout *layout, size_t row, Text *page) {
  static const char *const classes[] = {[SHEET_PLAIN] = "",
                                        [SHEET_INDENTED] = " class=\"indented\"",
                                        [SHEET_HEADING] = " class=\"heading\"",
                                        [SHEET_TOTAL] = " class=\"sum\""};
  text_add(page, "<tr%s>", classes[sheet->rows.items[row].kind]);
  for (size_t i = 0; i < layout->columns.count; i++) {
    const Shown *shown = &layout->columns.items[i];
    SheetCell cell = cell_at(sheet, row, shown->index);
    begin_cell(page, "td", shown);
    if (is_forest(shown->column))
      forest_add_mark(&shown->forest, cell.is_mark ? &cell.mark : NULL, page);
    else if (shown->column.kind == SHEET_NUMBERS)
      add_figures(page, text_at(sheet, cell.text));
    else
      page_add_text(page, text_at(sheet, cell.text));
    text_add(page, "</td>");
  }
  text_add(page, "</tr>\n");
}

void sheet_add_to_page(const Sheet *sheet, Text *page) {
  Layout layout = lay_out(sheet, page);
  if (sheet->title != NULL) page_add(page, "h3", sheet->title);
  text_add(page, "<div class=\"wide\"><table class=\"sheet\"><thead><tr>");
  for (size_t i = 0; i < layout.columns.count; i++) {
    begin_cell(page, "th", &layout.columns.items[i]);
    page_add_text(page, text_at(sheet, layout.columns.items[i].column.heading));
    text_add(page, "</th>");
  }
  text_add(page, "</tr></thead><tbody>\n");
  for (size_t row = 0; row < sheet->rows.count; row++) add_page_row(sheet, &layout, row, page);
  text_add(page, "</tbody>%s", layout.has_forest ? "<tfoot><tr>" : "");
  for (size_t i = 0; layout.has_forest && i < layout.columns.count; i++) {
    const Shown *shown = &layout.columns.items[i];
    begin_cell(page, "td", shown);
    if (is_forest(shown->column)) forest_add_ticks(&shown->forest, page);
    text_add(page, "</td>");
  }
  text_add(page, "%s</table></div>\n", layout.has_forest ? "</tr></tfoot>" : "");
  if (sheet->remark != NULL) page_add(page, "small", sheet->remark);
  memory_free(layout.columns.items);
}

/* ---- For programs ---- */

/* The row after the last stands for the line of keys. */
static void add_csv_line(const Sheet *sheet, size_t row, Text *text) {
  const char *separator = "";
  for (size_t i = 0; i < sheet->columns.count; i++) {
    size_t key = sheet->columns.items[i].key;
    if (key == 0) continue;
    text_add(text, "%s", separator);
    separator = ",";
    SheetCell cell = row < sheet->rows.count ? cell_at(sheet, row, i) : (SheetCell){.text = key};
    if (cell.is_number)
      csv_add_number(text, cell.number);
    else
      csv_add_cell(text, text_at(sheet, cell.text));
  }
  text_add(text, "\n");
}

void sheet_add_csv(const Sheet *sheet, Text *text) {
  text->failed |= sheet->texts.failed;
  if (text->failed) return;
  add_csv_line(sheet, sheet->rows.count, text);
  for (size_t row = 0; row < sheet->rows.count; row++)
    if (sheet->rows.items[row].kind != SHEET_HEADING) add_csv_line(sheet, row, text);
}

static bool attach_column(const Sheet *sheet, size_t index, json_object *columns, Error *error) {
  json_object *column = json_attach(columns, NULL, json_object_new_object(), error), *cells;
  if (!json_attach_text(column, "name", text_at(sheet, sheet->columns.items[index].key), error) ||
      (cells = json_attach(column, "cells", json_object_new_array(), error)) == NULL)
    return false;
  for (size_t row = 0; row < sheet->rows.count; row++) {
    if (sheet->rows.items[row].kind == SHEET_HEADING) continue;
    SheetCell cell = cell_at(sheet, row, index);
    const char *words = cell.is_number ? "" : text_at(sheet, cell.text);
    if (!(*words != '\0'
              ? json_attach_text(cells, NULL, words, error)
              : json_attach_number(cells, NULL, cell.is_number ? cell.number : NAN, error)))
      return false;
  }
  return true;
}

json_object *sheet_to_json(const Sheet *sheet, Error *error) {
  json_object *table = json_object_new_object(),
              *columns = json_attach(table, "columns", json_object_new_array(), error);
  bool ok = columns != NULL && (!sheet->texts.failed ||
                                fail(error, HANSA_NO_MEMORY, "out of memory while making a table"));
  for (size_t i = 0; ok && i < sheet->columns.count; i++)
    ok = sheet->columns.items[i].key == 0 || attach_column(sheet, i, columns, error);
  if (ok) return table;
  json_object_put(table);
  return NULL;
}
