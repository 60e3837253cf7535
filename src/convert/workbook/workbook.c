/* Chooses a workbook's sheet, and finds the table on it. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "convert/readers.h"
#include "convert/workbook/sheet.h"
#include "data/levels.h"
#include "data/readers/conversion.h"
#include "data/table/layout.h"

/* A title and some remarks may fill this many rows, and enough are left to show a table. */
enum { GLANCE_ROWS = 50, SAMPLED_TEXT_BYTES = 256 };

static bool hint_tabs(const Book *book, Error *error) {
  Text list = {0};
  for (size_t i = 0, number = 0; i < book->tabs.count && list.count < sizeof error->hint; i++) {
    const Tab *tab = &book->tabs.items[i];
    text_add(&list, "%s", i > 0 ? ", " : "");
    if (!tab->is_hidden) text_add(&list, "%zu ", ++number);
    text_add(&list, "'%.60s'%s", tab->name, tab->is_hidden ? " (hidden)" : "");
  }
  if (!list.failed) error_set_hint(error, "give --sheet and a name or a number: %s", list.items);
  memory_free(list.items);
  return false;
}

/* A name comes before a number, as sheets are often named after years. Numbers count the tabs that
 * the user sees. */
static const Tab *find_tab(const Book *book, const char *typed) {
  const Tab *tabs = book->tabs.items;
  for (size_t i = 0; i < book->tabs.count; i++)
    if (strcasecmp(tabs[i].name, typed) == 0) return &tabs[i];
  char *end;
  size_t number = strtoul(typed, &end, 10);
  for (size_t i = 0; i < book->tabs.count && *end == '\0' && number > 0; i++)
    if (!tabs[i].is_hidden && --number == 0) return &tabs[i];
  return NULL;
}

static bool has_named_tab(const Book *book) {
  const Conversion *conversion = book->archive.conversion;
  if (conversion->sheet == NULL) return false;
  for (size_t i = 0; i < conversion->wishes.count; i++)
    if (conversion->wishes.items[i][0] == LETTER_ANY_SHEET)
      return find_tab(book, conversion->sheet) != NULL;
  return true;
}

static bool take_named_tab(const Book *book, const Tab **tab, Error *error) {
  const Conversion *conversion = book->archive.conversion;
  *tab = find_tab(book, conversion->sheet);
  if (*tab != NULL && (*tab)->part != NULL) return true;
  error_set(error, HANSA_DATA_ERROR,
            *tab == NULL ? "'%s' has no sheet '%s'" : "in '%s', the sheet '%s' has no cells",
            conversion->path, *tab == NULL ? conversion->sheet : (*tab)->name);
  return hint_tabs(book, error);
}

typedef enum { HAS_NOTHING, HAS_TEXT, HAS_TABLE } Has;

static Has glance(const Sheet *sheet) {
  size_t wide_rows = 0, numbers = 0;
  for (size_t at = 0, end; at < sheet->count; at = end)
    wide_rows += (end = sheet_row_end(sheet, at)) - at > 1;
  for (size_t i = 0; i < sheet->count; i++) numbers += sheet->items[i].kind == CELL_NUMBER;
  return wide_rows > 1 || numbers > 2 ? HAS_TABLE : sheet->count > 0 ? HAS_TEXT : HAS_NOTHING;
}

/* Unasked, a sheet is taken only if no other could be meant. */
static bool take_only_tab(Book *book, Output *output, const Tab **tab, Error *error) {
  LIST(const char *) rivals = {0};
  Sheet sheet = {0};
  Has best = HAS_NOTHING;
  size_t used_count = 0, texts = book->texts.count;
  bool ok = true;
  for (const Tab *each = book->tabs.items; ok && each < book->tabs.items + book->tabs.count;
       each++) {
    if (each->is_hidden || each->part == NULL) continue;
    ok = sheet_read(book, each, GLANCE_ROWS, &sheet, error);
    book->texts.count = texts;
    Has has = ok ? glance(&sheet) : HAS_NOTHING;
    used_count += has != HAS_NOTHING;
    if (has == HAS_NOTHING || has < best) continue;
    if (has > best) rivals.count = 0;
    best = has;
    *tab = each;
    ok = list_push(&rivals, each->name, error);
  }
  const char *path = book->archive.conversion->path;
  if (ok && rivals.count != 1) {
    if (rivals.count == 0)
      error_set(error, HANSA_DATA_ERROR, "'%s' is empty in every sheet that it shows", path);
    else
      error_set(error, HANSA_DATA_ERROR, "'%s' has a table on each of the sheets %s", path,
                list_names(rivals.items, rivals.count).text);
    ok = hint_tabs(book, error);
  }
  if (ok && used_count > 1)
    output_warn(output, "the sheet '%s' is read, as no other has a table; --sheet changes that",
                (*tab)->name);
  memory_free(rivals.items);
  memory_free(sheet.items);
  return ok;
}

typedef struct {
  const Book *book;
  Sheet sheet;        /* its count shrinks to leave out what lies below the table */
  size_t first, body; /* the first cell of the header, and the first below it */
  /* For each column of the sheet. */
  bool is_used[SHEET_COLUMNS], has_numbers[SHEET_COLUMNS], has_text[SHEET_COLUMNS];
  LIST(uint16_t) columns;
  Text types;
} Table;

static bool has_value(const SheetCell *cell) { return cell->kind <= CELL_NUMBER; }

static const char *text_of(const Table *table, const SheetCell *cell) {
  return table->book->texts.items + cell->text;
}

/* Those that hold anything from `first` to `end`. Without names, columns are known by their
 * places, so then the gaps between them stay. */
static bool choose_columns(Table *table, size_t end, bool keeps_gaps, Error *error) {
  memset(table->is_used, 0, sizeof table->is_used);
  size_t last = 0;
  for (size_t i = table->first; i < end; i++) {
    size_t column = table->sheet.items[i].column;
    table->is_used[column] = true;
    if (column > last) last = column;
  }
  table->columns.count = 0;
  for (size_t column = 0; column <= last; column++)
    if ((table->is_used[column] || (keeps_gaps && table->columns.count > 0)) &&
        !list_push(&table->columns, (uint16_t)column, error))
      return false;
  return true;
}

static bool sample_row(const Table *table, size_t at, Text *row, Records *sample, Error *error) {
  const SheetCell *cells = table->sheet.items;
  size_t line = cells[at].row, end = sheet_row_end(&table->sheet, at);
  row->count = 0;
  for (size_t i = 0; i < table->columns.count; i++) {
    if (at < end && cells[at].column == table->columns.items[i]) {
      const char *text = has_value(&cells[at]) ? text_of(table, &cells[at]) : "?";
      text_add_bytes(row, text, strnlen(text, SAMPLED_TEXT_BYTES));
      at++;
    }
    text_add_bytes(row, "", 1);
  }
  return row->failed ? text_finish(row, error) != NULL
                     : records_add(sample, row->items, row->count, line, error);
}

static bool find_header(Table *table, size_t *line, Error *error) {
  const Sheet *sheet = &table->sheet;
  size_t end = 0;
  for (size_t rows = 0; rows < LAYOUT_SAMPLE && end < sheet->count; rows++)
    end = sheet_row_end(sheet, end);
  Records sample = {0};
  Text row = {0};
  bool ok = choose_columns(table, end, false, error);
  for (size_t at = 0; ok && at < end; at = sheet_row_end(sheet, at))
    ok = sample_row(table, at, &row, &sample, error);
  if (ok) *line = layout_find_header(&sample, table->book->archive.conversion->known_name);
  memory_free(row.items);
  records_destroy(&sample);
  return ok;
}

static size_t row_start(const Sheet *sheet, size_t last) {
  while (last > 0 && sheet->items[last - 1].row == sheet->items[last].row) last--;
  return last;
}

/* A total is known by its formula. A note is one cell of text at the left, below a gap or below a
 * wide table. */
static void leave_out_foot(Table *table, Output *output) {
  Sheet *sheet = &table->sheet;
  const SheetCell *cells = sheet->items;
  size_t width = sheet_row_end(sheet, table->first) - table->first, end = sheet->count;
  size_t left_out = 0, passed = 0;
  for (size_t start; end > table->body && end > 1; end = start) {
    start = row_start(sheet, end - 1);
    bool is_total = false, is_note = end - start == 1 && cells[start].kind == CELL_TEXT &&
                                     cells[start].column <= cells[table->first].column;
    for (size_t i = start; i < end; i++) is_total |= cells[i].sums_up;
    if (start == 0 || !(is_total || (is_note && width > 1))) break;
    passed++;
    if (!is_total && width == 2 && cells[start].row == cells[start - 1].row + 1) continue;
    sheet->count = start;
    left_out = passed;
  }
  if (left_out > 0)
    output_warn(output, "%zu %s left out as a note or a total (first on line %u)", left_out,
                left_out == 1 ? "line" : "lines", cells[sheet->count].row);
}

static void report_gaps(const Table *table, Output *output) {
  size_t errors = 0, uncalculated = 0;
  const SheetCell *first_error = NULL, *first_uncalculated = NULL;
  for (size_t i = table->first; i < table->sheet.count; i++) {
    const SheetCell *cell = &table->sheet.items[i];
    if (cell->kind == CELL_UNCALCULATED && uncalculated++ == 0) first_uncalculated = cell;
    if (cell->kind == CELL_ERROR && strcmp(text_of(table, cell), "#N/A") != 0 && errors++ == 0)
      first_error = cell;
  }
  if (first_error != NULL)
    output_warn(output, "%zu %s taken as missing for holding an error (first %.20s in %s)", errors,
                errors == 1 ? "cell is" : "cells are", text_of(table, first_error),
                sheet_cell_name(first_error).text);
  if (first_uncalculated != NULL)
    output_warn(output,
                "%zu %s taken as missing for holding a formula with no saved result (first %s); "
                "open the workbook in a spreadsheet program and save it",
                uncalculated, uncalculated == 1 ? "cell is" : "cells are",
                sheet_cell_name(first_uncalculated).text);
}

/* Numbers are often kept as text in a workbook, so no column is stated to be text. */
static bool give_types(Table *table, Output *output, Error *error) {
  for (size_t i = table->body; i < table->sheet.count; i++) {
    const SheetCell *cell = &table->sheet.items[i];
    table->has_numbers[cell->column] |= cell->kind == CELL_NUMBER;
    table->has_text[cell->column] |= cell->kind == CELL_TEXT;
  }
  for (size_t i = 0; i < table->columns.count; i++) {
    size_t column = table->columns.items[i];
    bool is_numeric = table->has_numbers[column] && !table->has_text[column];
    text_add(&table->types, "%c", is_numeric ? LETTER_NUMBERS : LETTER_NOTHING);
  }
  return table->types.failed ? text_finish(&table->types, error) != NULL
                             : output_types(output, table->types.items, table->types.count, error);
}

static bool give_rows(const Table *table, Output *output, Error *error) {
  const SheetCell *cells = table->sheet.items;
  for (size_t at = table->first; at < table->sheet.count;) {
    size_t line = cells[at].row, end = sheet_row_end(&table->sheet, at);
    for (size_t i = 0; i < table->columns.count; i++) {
      const SheetCell *cell =
          at < end && cells[at].column == table->columns.items[i] ? &cells[at++] : NULL;
      if (cell != NULL && cell->kind == CELL_NUMBER)
        output_number(output, text_of(table, cell), table->types.items[i]);
      else
        output_cell(output, cell != NULL && has_value(cell) ? text_of(table, cell) : "");
    }
    if (!output_end_row(output, line, error)) return false;
  }
  return true;
}

static bool give_table(Table *table, const Tab *tab, Output *output, Error *error) {
  const Conversion *conversion = output->conversion;
  const Sheet *sheet = &table->sheet;
  size_t line = conversion->skip_lines + 1;
  if (!conversion->has_skip_lines && !conversion->no_header && !find_header(table, &line, error))
    return false;
  while (table->first < sheet->count && sheet->items[table->first].row < line) table->first++;
  if (table->first == sheet->count)
    return fail(error, HANSA_DATA_ERROR, "'%s': the sheet '%s' is empty from line %zu on",
                conversion->path, tab->name, line);
  table->body = conversion->no_header ? table->first : sheet_row_end(sheet, table->first);
  leave_out_foot(table, output);
  report_gaps(table, output);
  return choose_columns(table, sheet->count, conversion->no_header, error) &&
         give_types(table, output, error) && give_rows(table, output, error);
}

bool read_workbook(const Conversion *conversion, Output *output, Error *error) {
  Book book;
  Table table = {.book = &book};
  const Tab *tab = NULL;
  bool ok = book_open(&book, conversion, error) &&
            (has_named_tab(&book) ? take_named_tab(&book, &tab, error)
                                  : take_only_tab(&book, output, &tab, error)) &&
            sheet_read(&book, tab, SIZE_MAX, &table.sheet, error) &&
            give_table(&table, tab, output, error);
  memory_free(table.sheet.items);
  memory_free(table.columns.items);
  memory_free(table.types.items);
  book_close(&book);
  return ok;
}
