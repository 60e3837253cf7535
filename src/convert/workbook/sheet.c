#include "convert/workbook/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "convert/spell.h"

enum { DAYS_FROM_1900 = 25569, DAYS_FROM_1904 = 24107, FALSE_LEAP_DAY = 60, MAX_ROW = 1 << 30 };

typedef struct {
  uint32_t row, column; /* the row is 0 if the text names no cell */
} Place;

typedef struct {
  Place first, last;
} Range;

typedef struct {
  XmlReader xml;
  Book *book;
  const Tab *tab;
  Sheet *sheet;
  size_t rows_left;
  LIST(Range) merges;
  bool in_data, in_cell;
  Place next; /* for a cell that does not name its own */
  /* The open cell. */
  SheetCell cell;
  char type[12];
  NumberFormat format;
  bool has_value;
  Text value, formula;
  Runs runs;
} Reader;

/* Moves `at` past a name such as C5 or $C$5. */
static Place take_place(const char **at) {
  uint64_t row = 0, column = 0;
  const char *text = *at + (**at == '$');
  for (; *text >= 'A' && *text <= 'Z' && column <= SHEET_COLUMNS; text++)
    column = column * 26 + (uint64_t)(*text - 'A') + 1;
  for (text += *text == '$'; *text >= '0' && *text <= '9' && row <= MAX_ROW; text++)
    row = row * 10 + (uint64_t)(*text - '0');
  *at = text;
  bool is_valid = column >= 1 && column <= SHEET_COLUMNS && row <= MAX_ROW;
  return is_valid ? (Place){(uint32_t)row, (uint32_t)column - 1} : (Place){0};
}

static Range parse_range(const char *text) {
  Range range = {.first = take_place(&text)};
  if (*text++ == ':') range.last = take_place(&text);
  return range;
}

CellName sheet_cell_name(const SheetCell *cell) {
  char letters[4] = "", *at = letters + 3;
  for (unsigned rest = cell->column + 1U; rest > 0; rest = (rest - 1) / 26)
    *--at = (char)('A' + (rest - 1) % 26);
  CellName name;
  snprintf(name.text, sizeof name.text, "%s%u", at, cell->row);
  return name;
}

static bool refuse_sheet(const Reader *reader, const char *fault, Error *error) {
  return refuse_damaged(reader->book->archive.conversion, error, "the sheet '%.100s' has %s",
                        reader->tab->name, fault);
}

static bool refuse_cell(const Reader *reader, const char *fault, Error *error) {
  return refuse_damaged(reader->book->archive.conversion, error, "cell %s of '%.100s' has %s",
                        sheet_cell_name(&reader->cell).text, reader->tab->name, fault);
}

static bool open_cell(Reader *reader, const char **attributes, Error *error) {
  const Book *book = reader->book;
  const char *name = xml_attribute(attributes, "r"), *type = xml_attribute(attributes, "t");
  Place place = *name != '\0' ? take_place(&name) : reader->next;
  if (place.row == 0 || place.column >= SHEET_COLUMNS)
    return refuse_sheet(reader, "a cell outside its grid", error);
  reader->next = (Place){place.row, place.column + 1};
  reader->cell =
      (SheetCell){place.row, (uint32_t)book->texts.count, .column = (uint16_t)place.column};
  size_t length = strnlen(type, sizeof reader->type - 1);
  memcpy(reader->type, type, length);
  reader->type[length] = '\0';
  size_t style = strtoul(xml_attribute(attributes, "s"), NULL, 10);
  reader->format = style < book->styles.count ? book->styles.items[style] : (NumberFormat){0};
  reader->value.count = reader->formula.count = 0;
  reader->has_value = false;
  return reader->in_cell = true;
}

static bool open_element(XmlReader *xml, const char *name, const char **attributes, Error *error) {
  Reader *reader = (Reader *)xml;
  if (reader->in_cell) {
    reader->has_value |= strcmp(name, "v") == 0;
    reader->cell.is_formula |= strcmp(name, "f") == 0;
    xml->text = strcmp(name, "v") == 0   ? &reader->value
                : strcmp(name, "f") == 0 ? &reader->formula
                                         : NULL;
    runs_open(&reader->runs, xml, name, &reader->value);
  } else if (reader->in_data && strcmp(name, "c") == 0) {
    return open_cell(reader, attributes, error);
  } else if (reader->in_data && strcmp(name, "row") == 0) {
    const char *number = xml_attribute(attributes, "r");
    unsigned long row = *number != '\0' ? strtoul(number, NULL, 10) : reader->next.row + 1;
    reader->next = (Place){row <= MAX_ROW ? (uint32_t)row : 0, 0};
  } else if (strcmp(name, "mergeCell") == 0) {
    Range range = parse_range(xml_attribute(attributes, "ref"));
    return range.last.row <= range.first.row || list_push(&reader->merges, range, error);
  }
  reader->in_data |= strcmp(name, "sheetData") == 0;
  return true;
}

/* SUBTOTAL is what Excel writes in a table's total row. */
static bool sums_up(const char *formula, const SheetCell *cell) {
  const char *bracket = formula + strspn(formula, "ABCDEFGHIJKLMNOPQRSTUVWXYZ.");
  if (*bracket != '(') return false;
  if (strncmp(formula, "SUBTOTAL(", strlen("SUBTOTAL(")) == 0 && strchr(formula, '[') != NULL)
    return true;
  Range range = parse_range(bracket + 1 + strspn(bracket + 1, "0123456789,"));
  return range.first.row > 0 && range.first.row < range.last.row && range.last.row < cell->row &&
         range.first.column == cell->column && range.last.column == cell->column;
}

/* NULL if the format shows a number after all. */
static const char *spell_formatted(const Reader *reader, double number, CellText *cell) {
  Shows shows = reader->format.shows;
  if (shows == SHOWS_NUMBER) return NULL;
  if (shows == SHOWS_PADDED) return spell_padded(cell, number, false, reader->format.padded_digits);
  /* A date that is shown as a time alone is still a date. */
  if (shows == SHOWS_DURATION || (shows == SHOWS_TIME && number < FALSE_LEAP_DAY))
    return spell_time(cell, number * SECONDS_PER_DAY);
  if (reader->book->counts_from_1904)
    return spell_date(cell, (number - DAYS_FROM_1904) * SECONDS_PER_DAY);
  if (number >= 0 && number < 1) return spell_time(cell, number * SECONDS_PER_DAY);
  /* Excel counts a 29 February 1900, which there never was. */
  double days = number + (number > 0 && number < FALSE_LEAP_DAY) - DAYS_FROM_1900;
  return spell_date(cell, days * SECONDS_PER_DAY);
}

static const char *spell_value(Reader *reader, const char *value, CellText *cell) {
  char *end;
  double number = strtod(value, &end);
  if (end == value || end[strspn(end, " \t\r\n")] != '\0') return value;
  const char *formatted = spell_formatted(reader, number, cell);
  if (formatted != NULL) return formatted;
  reader->cell.kind = CELL_NUMBER;
  return spell_number(cell, number, false);
}

/* 2024-02-01T13:05:00Z, as the strict form of the format has it. */
static const char *respell_date(char *value) {
  value[strcspn(value, "Z")] = '\0';
  char *time = strchr(value, 'T');
  if (time == NULL) return value;
  *time = time[1 + strspn(time + 1, "0:.")] == '\0' ? '\0' : ' ';
  return value;
}

/* Sets the cell's kind and text. */
static bool settle_cell(Reader *reader, Error *error) {
  Book *book = reader->book;
  SheetCell *cell = &reader->cell;
  char *value = reader->value.items;
  const char *type = reader->type, *text = value;
  CellText spelt;
  if (cell->is_formula && *value == '\0' && !(reader->has_value && strcmp(type, "str") == 0)) {
    cell->kind = CELL_UNCALCULATED;
  } else if (strcmp(type, "s") == 0 && *value != '\0') {
    size_t index = strtoul(value, NULL, 10);
    if (index >= book->strings.count) return refuse_cell(reader, "no such string", error);
    cell->text = book->strings.items[index];
    return true;
  } else if (strcmp(type, "b") == 0 && *value != '\0') {
    text = *value == '1' || *value == 't' ? "TRUE" : "FALSE";
  } else if (strcmp(type, "e") == 0) {
    cell->kind = CELL_ERROR;
  } else if (strcmp(type, "d") == 0) {
    text = respell_date(value);
  } else if (*type == '\0' || strcmp(type, "n") == 0) {
    text = spell_value(reader, value, &spelt);
  }
  text_add_bytes(&book->texts, text, strlen(text));
  return book_end_text(book, cell->text, error);
}

static bool close_cell(Reader *reader, Error *error) {
  Sheet *sheet = reader->sheet;
  SheetCell *cell = &reader->cell;
  reader->in_cell = false;
  if (reader->value.count == 0 && !cell->is_formula) return true;
  text_add_bytes(&reader->value, "", 0);
  text_add_bytes(&reader->formula, "", 0);
  if (reader->value.failed || reader->formula.failed)
    return fail(error, HANSA_NO_MEMORY, "out of memory while reading a cell");
  if (!settle_cell(reader, error)) return false;
  cell->sums_up = sums_up(reader->formula.items, cell);
  const char *text = reader->book->texts.items + cell->text;
  if (cell->kind != CELL_UNCALCULATED && text[strspn(text, " \t\r\n")] == '\0') return true;
  bool starts_row = sheet->count == 0 || sheet->items[sheet->count - 1].row != cell->row;
  reader->xml.done = starts_row && reader->rows_left-- == 0;
  return reader->xml.done || list_push(sheet, *cell, error);
}

static bool close_element(XmlReader *xml, const char *name, Error *error) {
  Reader *reader = (Reader *)xml;
  runs_close(&reader->runs, xml, name);
  reader->in_data &= strcmp(name, "sheetData") != 0;
  return !reader->in_cell || strcmp(name, "c") != 0 || close_cell(reader, error);
}

static int compare_cells(const void *first, const void *second) {
  const SheetCell *a = first, *b = second;
  return a->row != b->row ? (a->row > b->row) - (a->row < b->row) : a->column - b->column;
}

static bool is_in_order(const Sheet *sheet) {
  for (size_t i = 1; i < sheet->count; i++)
    if (compare_cells(&sheet->items[i - 1], &sheet->items[i]) >= 0) return false;
  return true;
}

static bool put_in_order(const Reader *reader, Error *error) {
  Sheet *sheet = reader->sheet;
  if (is_in_order(sheet)) return true;
  qsort(sheet->items, sheet->count, sizeof *sheet->items, compare_cells);
  return is_in_order(sheet) || refuse_sheet(reader, "two values for one cell", error);
}

size_t sheet_row_end(const Sheet *sheet, size_t first) {
  size_t last = first,
         end = sheet->count - first > SHEET_COLUMNS ? first + SHEET_COLUMNS : sheet->count;
  while (end - last > 1) {
    size_t middle = last + (end - last) / 2;
    *(sheet->items[middle].row == sheet->items[first].row ? &last : &end) = middle;
  }
  return end;
}

static const SheetCell *find_cell(const Sheet *sheet, uint32_t row, uint32_t column) {
  return bsearch(&(SheetCell){row, .column = (uint16_t)column}, sheet->items, sheet->count,
                 sizeof *sheet->items, compare_cells);
}

/* Only rows that hold something else are filled, so a tall title stays one row. */
static bool fill_merges(const Reader *reader, Error *error) {
  enum { MOST_PER_CELL = 64 };
  Sheet *sheet = reader->sheet;
  size_t own = sheet->count, steps = 0;
  for (size_t i = 0; i < reader->merges.count && own > 0; i++) {
    Range range = reader->merges.items[i];
    const SheetCell *top =
        find_cell(&(Sheet){sheet->items, .count = own}, range.first.row, range.first.column);
    if (top == NULL) continue;
    SheetCell copy = *top;
    for (size_t at = (size_t)(top - sheet->items);;) {
      Sheet read = {sheet->items, .count = own};
      if ((at = sheet_row_end(&read, at)) == own || read.items[at].row > range.last.row) break;
      if (++steps > MOST_PER_CELL * own) return refuse_sheet(reader, "merges that overlap", error);
      copy.row = read.items[at].row;
      if (find_cell(&read, copy.row, copy.column) == NULL && !list_push(sheet, copy, error))
        return false;
    }
  }
  return put_in_order(reader, error);
}

/* A writer that cannot calculate may save 0 as the result of every formula. */
static void doubt_zeros(const Book *book, Sheet *sheet) {
  for (size_t i = 0; i < sheet->count; i++) {
    const SheetCell *cell = &sheet->items[i];
    if (cell->is_formula && strcmp(book->texts.items + cell->text, "0") != 0) return;
  }
  for (size_t i = 0; i < sheet->count; i++)
    if (sheet->items[i].is_formula) sheet->items[i].kind = CELL_UNCALCULATED;
}

bool sheet_read(Book *book, const Tab *tab, size_t most_rows, Sheet *sheet, Error *error) {
  Reader reader = {
      {.open = open_element, .close = close_element}, book, tab, sheet, .rows_left = most_rows};
  sheet->count = 0;
  bool ok = archive_read(&book->archive, tab->part, &reader.xml, error) &&
            put_in_order(&reader, error) && fill_merges(&reader, error);
  if (ok && book->awaits_calculation) doubt_zeros(book, sheet);
  memory_free(reader.merges.items);
  memory_free(reader.value.items);
  memory_free(reader.formula.items);
  return ok;
}
