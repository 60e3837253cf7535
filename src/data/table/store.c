#include "data/table/store.h"

#include <float.h>

#include "data/cells/plain_numeral.h"
#include "data/table/frame.h"

_Static_assert((int)PLAIN_NUMERAL_SLACK_BYTES <= (int)FIELD_SLACK_BYTES,
               "fields are parsed in place");

bool store_fault(CellReader *reader, const TableColumn *column, bool *has_one, CellFault fault,
                 Error *error) {
  if (*has_one) return true;
  *has_one = true;
  const char *text = fault.text;
  return faults_add(reader->faults, (Sighting){reader->file->path, text, reader->line},
                    column->about.name, error, "%s%s", fault.what, fault.detail) &&
         (fault.is_real || *text == '\0' || word_is_code(text) ||
          date_parse(text, ORDER_UNKNOWN, &(Date){0}) ||
          faults_add_flag(reader->faults, "missing-marker", text, error));
}

static bool find_code(TableColumn *column, const Content *word, uint32_t *code, Error *error) {
  StoredCells *stored = &column->stored;
  ColumnReader *reader = &column->reader;
  *code = table_column_most_words(column);
  if (stored->words.texts.count > *code)
    reader->shortcuts.is_free_text =
        !column->is_label && reader->spellings.uses.count >= reader->most_spellings;
  else if (!levels_add(&stored->words, word->text, strlen(word->text), code, error))
    return false;
  if (word->spelling == NO_LEVEL) return true;
  while (stored->codes.count <= word->spelling)
    if (!list_push(&stored->codes, 0, error)) return false;
  stored->codes.items[word->spelling] = *code + 1;
  return true;
}

static inline bool store_word(CellReader *reader, TableColumn *column, const Content *word,
                              Cell *cell, Error *error) {
  StoredCells *stored = &column->stored;
  uint32_t known = word->spelling < stored->codes.count ? stored->codes.items[word->spelling] : 0,
           code = known - 1;
  if (known == 0 && !find_code(column, word, &code, error)) return false;
  *cell = cell_of_word(code);
  return stored->word_count++ > 0 ||
         cell_sight(reader, &column->reader, word->text, &stored->first_word, error);
}

static inline __attribute__((always_inline)) bool
store(CellReader *reader, TableColumn *column, const Content *content, Cell *cell, Error *error) {
  StoredCells *stored = &column->stored;
  if (content->holds == HOLDS_WORD) return store_word(reader, column, content, cell, error);
  double number = content->number;
  if (content->holds == HOLDS_NOTHING || fabs(number - column->about.origin) > FLT_MAX) {
    stored->gap_count++;
    cell->bits = CELL_MISSING;
    return content->holds == HOLDS_NOTHING ||
           store_fault(reader, column, &stored->has_huge,
                       (CellFault){content->text, "too large for float32", "", false}, error);
  }
  if (stored->number_count++ == 0) stored->low = stored->high = number;
  if (number < stored->low) stored->low = number;
  if (number > stored->high) stored->high = number;
  stored->is_rounded |= (float)number != number;
  cell->number = (float)(number - column->about.origin) + 0.0F; /* which turns -0 into 0 */
  return true;
}

bool store_cell(CellReader *reader, TableColumn *column, const Content *content, Cell *cell,
                Error *error) {
  return store(reader, column, content, cell, error);
}

/* Where a column's cells go: to every `stride`th cell or, with a stride of 0, to the numbers. */
typedef struct {
  Cell *cells;
  size_t stride;
  double *numbers;
} Target;

/* Does what cell_read and `store` would, from row `at` for as long as the cells are numerals that
 * show nothing new, as nearly all of a large table's are. Gives the row where it stopped. */
static size_t store_numerals(TableColumn *column, const KeptRows *rows, size_t at, Target target) {
  StoredCells *stored = &column->stored;
  const Shortcuts *known = &column->reader.shortcuts;
  size_t first = at, field = column->field;
  double origin = column->about.origin, low = stored->low, high = stored->high,
         largest_bare = column->reader.marks.largest_bare;
  bool is_rounded = stored->is_rounded;
  for (; at < rows->count && field < rows->items[at].count; at++) {
    const char *text = rows->items[at].bytes + rows->items[at].starts[field];
    double number;
    unsigned shape = plain_numeral_parse(text, &number);
    if (!shortcuts_cover(known, shape, number) || fabs(number - origin) > FLT_MAX) break;
    if ((fabs(number) > largest_bare) & (shape == SHAPE_BARE)) largest_bare = fabs(number);
    low = number < low ? number : low;
    high = number > high ? number : high;
    is_rounded = is_rounded || (float)number != number;
    if (target.stride > 0)
      target.cells[at * target.stride].number = (float)(number - origin) + 0.0F;
    else
      target.numbers[at] = number + 0.0;
  }
  cell_count_numerals(&column->reader, at - first, largest_bare);
  stored->number_count += at - first;
  stored->low = low, stored->high = high, stored->is_rounded = is_rounded;
  return at;
}

static bool store_column(CellReader *reader, TableColumn *column, const KeptRows *rows,
                         Target target, Error *error) {
  bool is_as_written = column->respellings == NULL && reader->file->lent.items == NULL;
  for (size_t i = 0; i < rows->count; i++) {
    if (is_as_written && column->reader.shortcuts.shapes != 0 && column->stored.number_count > 0 &&
        (i = store_numerals(column, rows, i, target)) == rows->count)
      break;
    const Record *row = &rows->items[i];
    Content content;
    Cell cell;
    reader->line = row->line;
    if (!cell_read(reader, &column->reader, table_column_text(column, row), &content, error) ||
        !store(reader, column, &content, &cell, error))
      return false;
    if (target.stride > 0)
      target.cells[i * target.stride] = cell;
    else
      target.numbers[i] = cell_is_missing(cell)  ? NAN
                          : cell_is_number(cell) ? content.number + 0.0
                                                 : (double)cell_word(cell);
  }
  return true;
}

bool store_lane(CellReader *reader, const Table *table, size_t lane, const KeptRows *rows,
                Cell *cells, Error *error) {
  Frame *frame = reader->request->frame;
  size_t end = rows->count > 0 ? table_lane_start(table, lane + 1) : 0;
  for (size_t slot = table_lane_start(table, lane); slot < end; slot++) {
    TableColumn *column = table->stored.items[slot];
    if (frame == NULL) {
      if (!store_column(reader, column, rows, (Target){cells + slot, table->stored.count, NULL},
                        error))
        return false;
    } else if (!column->is_copied) {
      FrameCells *own = &frame->cells.items[slot];
      if (!list_reserve(own, own->count + rows->count, error) ||
          !store_column(reader, column, rows, (Target){.numbers = own->items + own->count}, error))
        return false;
      own->count += rows->count;
    }
  }
  return true;
}
