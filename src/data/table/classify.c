/* Decides whether each column that was read holds numbers, categories, or nothing to learn from. */
#include <stdio.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "data/table/frame.h"
#include "data/table/ids.h"
#include "data/table/observations.h"
#include "data/table/settle.h"
#include "data/table/table.h"

/* A column named as an id is a code if it has this few values, each in that many rows on average.
 */
enum { MOST_CODES = 100, ROWS_A_CODE = 5 };
enum { SHORTEST_COUNTER = 10, NAMED_COLUMNS = 50, NAMED_WORDS = 4 };

/* A few stray words may be taken as missing. With more, the column is better left out. */
static bool add_stray_words(Table *table, TableColumn *column, bool may_drop, Error *error) {
  const Levels *words = &column->stored.words;
  Faults *faults = &table->faults;
  column->about.stray_count = column->stored.word_count;
  char more[64] = "";
  if (column->stored.word_count > 1)
    snprintf(more, sizeof more, " (%zu such cells)", column->stored.word_count);
  if (!faults_add(faults, column->stored.first_word, column->about.name, error, "a column of %s%s",
                  column->about.is_date ? "dates" : "numbers", more))
    return false;
  if (words->texts.count > NAMED_WORDS && may_drop)
    return faults_add_flag(faults, "drop", column->about.name, error);
  for (size_t i = 0; i < words->texts.count && i < NAMED_WORDS; i++)
    if (!faults_add_flag_for_word(faults, column->about.name, words->texts.items[i], error))
      return false;
  return true;
}

/* `hansa data` goes on to describe the other cells. */
static void blank_words(Cell *cells, size_t count, size_t stride) {
  for (Cell *cell = cells; count-- > 0; cell += stride)
    if (!cell_is_number(*cell)) cell->bits = CELL_MISSING;
}

static bool counts_rows(const Table *table, const Frame *frame, size_t slot, size_t row_count) {
  if (table->stored.items[slot] != table->columns || row_count < SHORTEST_COUNTER) return false;
  double first = 0;
  for (size_t row = 0; row < row_count; row++) {
    double number = frame != NULL ? frame->cells.items[slot].items[row]
                                  : table->cells.items[row * table->stored.count + slot].number;
    if (row == 0) first = number != 0;
    if ((float)number != (float)((double)row + first)) return false;
  }
  return table->stored.items[slot]->stored.word_count == 0;
}

/* A few subjects may be those of a school. */
static bool holds_ids(const Table *table, const Frame *frame, size_t slot, size_t row_count) {
  const TableColumn *column = table->stored.items[slot];
  size_t values = column->stored.words.texts.count + column->reader.evidence.noted_count;
  bool is_person = name_is_person(column->about.name);
  if (name_is_id(column->about.name))
    return is_person || values > MOST_CODES ||
           values * ROWS_A_CODE > table_column_count_cells(column);
  return (is_person && values > FEW_LEVELS) || counts_rows(table, frame, slot, row_count);
}

static void leave_out(TableColumn *column, const char *reason) {
  column->about.use = COLUMN_LEFT_OUT;
  column->about.reason = reason;
  column->about.is_candidate = !column->unnamed;
}

static bool classify_words(TableColumn *column, Error *error) {
  size_t levels = column->stored.words.texts.count;
  column->about.use = COLUMN_CATEGORY;
  if (column->chosen)
    return levels <= MAX_LEVELS || fail(error, HANSA_LIMIT_ERROR,
                                        "the column '%s' has more than the limit of %d categories",
                                        column->about.name, MAX_LEVELS);
  if (levels > FEW_LEVELS && 2 * levels > column->stored.word_count)
    leave_out(column, column->reader.convention.reason != NULL ? "codes that seldom repeat"
                                                               : "ids or free text");
  else if (levels > MAX_LEVELS)
    leave_out(column, "over 10,000 categories");
  return true;
}

/* Dates that nobody has asked for are not worth a refusal. */
static bool classify_dates(TableColumn *column) {
  const ColumnReader *reader = &column->reader;
  column->about.is_date = true;
  column->about.date_order = reader->convention.order;
  if (column->chosen) return true;
  if (convention_lacks_order(&reader->convention, &reader->evidence))
    leave_out(column, "dates that need --date-order");
  else if (column->stored.word_count > 0)
    leave_out(column, "dates among other text");
  return column->about.use != COLUMN_LEFT_OUT;
}

static bool are_truths(const Levels *words) {
  for (size_t i = 0; i < words->texts.count; i++)
    if (spelling_truth(words->texts.items[i]) == 0) return false;
  return true;
}

/* A formula can best say what to do with words where it needs numbers. Where a model has had
 * numbers there, they are more likely gaps. */
static bool takes_words(const Frame *frame, const Levels *words) {
  bool is_new_formula = frame->choose == NULL && frame->ask_count > 0 && frame->asks->known == NULL;
  return is_new_formula || are_truths(words);
}

static bool classify(const DataRequest *request, Table *table, size_t slot,
                     const Examples *examples, Error *error) {
  TableColumn *column = table->stored.items[slot];
  const ColumnReader *reader = &column->reader;
  /* Another site may have what this one lacks. */
  bool is_wanted = request->has_schema ||
                   ((request->options->site != NULL || request->frame != NULL) && column->chosen);
  is_wanted |= request->frame != NULL && request->frame->keeps_empty;
  if (table_column_count_cells(column) == 0 && !is_wanted) return leave_out(column, "empty"), true;
  if (column->unnamed && !column->chosen) return leave_out(column, "no name"), true;
  if (!column->chosen && holds_ids(table, request->frame, slot, examples->count))
    return leave_out(column, "ids"), true;
  if (reader->evidence.dates > 0 && !request->has_schema && !classify_dates(column)) return true;

  if (!request->has_schema && reader->numbers.unit.text != NULL)
    column->about.unit = number_unit(reader->numbers.unit.text);
  if (column->stored.word_count == 0) return true;
  Wanted wanted = reader->convention.wanted;
  if (column->stored.number_count == 0 &&
      ((wanted != WANTS_NUMBERS && wanted != WANTS_DATES) ||
       (request->frame != NULL && takes_words(request->frame, &column->stored.words))))
    return classify_words(column, error);
  if (request->frame != NULL) return add_stray_words(table, column, false, error);
  blank_words(table->cells.items + slot, examples->count + examples->test_count,
              table->stored.count);
  return add_stray_words(table, column, !request->has_schema, error) &&
         (request->has_schema ||
          faults_add_advice(&table->faults, "name a column of categories with --categorical",
                            error));
}

/* Warns of values such as 'a b' and 'a_b', which are kept apart. */
static bool report_lookalikes(const DataRequest *request, const char *what, const Levels *levels,
                              Error *error) {
  Arena scratch = {0};
  Levels folded = {.arena = &scratch};
  bool ok = true;
  for (size_t i = 0; ok && i < levels->texts.count && i < MAX_LEVELS; i++) {
    const char *text = unicode_fold(levels->texts.items[i], &scratch, error);
    uint32_t code;
    ok = text != NULL && levels_add(&folded, text, strlen(text), &code, error);
    if (!ok || code == i) continue;
    data_warn(request->options,
              "'%s' has both '%s' and '%s', which count as different; correct one if they are not",
              what, levels->texts.items[code], levels->texts.items[i]);
    break;
  }
  levels_destroy(&folded);
  arena_destroy(&scratch);
  return ok;
}

static bool report_columns(const DataRequest *request, const Table *table, Error *error) {
  Text text = {0};
  size_t count = 0;
  bool ok = true;
  for (size_t i = 0; ok && i < table->stored.count; i++) {
    const TableColumn *column = table->stored.items[i];
    const Column *about = &column->about;
    if (about->use == COLUMN_CATEGORY)
      ok = report_lookalikes(request, about->name, &column->stored.words, error);
    if (about->use != COLUMN_LEFT_OUT || table_column_is_padding(column)) continue;
    if (count++ < NAMED_COLUMNS)
      text_add(&text, "%s'%s' (%s)", count > 1 ? ", " : "", about->name, about->reason);
  }
  if (count > NAMED_COLUMNS) text_add(&text, " and %zu more", count - NAMED_COLUMNS);
  if (ok && count > 0 && !text.failed)
    data_warn(request->options, "columns left out: %s; %s brings one in", text.items,
              request->frame != NULL ? "asking for it by name" : "--features or --categorical");
  memory_free(text.items);
  return ok;
}

static bool is_complete(const Table *table, const Examples *examples, size_t row) {
  (void)examples;
  const Cell *cells = table->cells.items + row * table->stored.count;
  for (size_t i = 0; i < table->stored.count; i++)
    if (cell_is_missing(cells[i]) && table->stored.items[i]->about.use != COLUMN_LEFT_OUT)
      return false;
  return true;
}

static void move_targets(Examples *examples, size_t from, size_t to) {
  size_t width = examples->label_width;
  if (examples->tags.count > 0)
    memmove(examples->tags.items + to * examples->tag_width,
            examples->tags.items + from * examples->tag_width,
            examples->tag_width * sizeof(uint64_t));
  if (examples->labels.count > 0)
    memmove(examples->labels.items + to * width, examples->labels.items + from * width,
            width * sizeof(Cell));
  for (size_t i = 0; i < examples->batch->count; i++) {
    if (examples->plain[i].count == 0) continue;
    size_t size = shape_bytes(&examples->batch->items[i].row);
    memmove(examples->plain[i].items + to * size, examples->plain[i].items + from * size, size);
  }
}

typedef bool RowTest(const Table *table, const Examples *examples, size_t row);

static void keep_rows(Table *table, Examples *examples, RowTest *keeps) {
  size_t total = examples->count + examples->test_count, width = table->stored.count;
  size_t kept = 0, kept_for_training = 0;
  for (size_t row = 0; row < total; row++) {
    if (!keeps(table, examples, row)) continue;
    if (width > 0)
      memmove(table->cells.items + kept * width, table->cells.items + row * width,
              width * sizeof(Cell));
    move_targets(examples, row, kept);
    if (row < examples->owners.count) examples->owners.items[kept] = examples->owners.items[row];
    kept++;
    kept_for_training += row < examples->count;
  }
  examples->count = kept_for_training;
  examples->test_count = kept - kept_for_training;
  if (examples->labels.count > 0) examples->labels.count = kept * examples->label_width;
  if (examples->owners.count > 0) examples->owners.count = kept_for_training;
}

static bool drop_incomplete_rows(const DataRequest *request, Table *table, Examples *examples,
                                 Error *error) {
  size_t total = examples->count + examples->test_count;
  bool had_test = examples->test_count > 0;
  keep_rows(table, examples, is_complete);
  if (examples->count == 0 || (had_test && examples->test_count == 0)) {
    error_set(error, HANSA_DATA_ERROR, "--missing drop leaves no %srows: each lacks a feature",
              examples->count > 0 ? "test " : "");
    return fail_hint(error, "--drop the emptiest columns, which `hansa data` shows");
  }
  size_t dropped = total - examples->count - examples->test_count;
  if (dropped > 0)
    data_warn(request->options, "--missing drop leaves out %zu of %zu rows", dropped, total);
  return true;
}

static bool has_labels(const Table *table, const Examples *examples, size_t row) {
  (void)table;
  for (size_t i = 0; i < examples->label_width; i++)
    if (cell_is_missing(examples->labels.items[row * examples->label_width + i])) return false;
  return true;
}

static bool take_classes(const DataRequest *request, TableColumn *label, Examples *examples,
                         Error *error) {
  if (label->stored.words.texts.count > MAX_CLASSES)
    return fail(error, HANSA_LIMIT_ERROR, "the label '%s' has more than the limit of %d classes",
                label->about.name, MAX_CLASSES);
  examples->label_words = label->stored.words;
  label->stored.words = (Levels){0};
  return report_lookalikes(request, label->about.name, &examples->label_words, error);
}

static bool classify_labels(const DataRequest *request, Table *table, Examples *examples,
                            Error *error) {
  size_t count = table->labels.count;
  if (count == 0) return true;
  const char **names = arena_allocate(examples->arena, count, sizeof *names, error);
  double *origins = arena_allocate(examples->arena, count, sizeof *origins, error);
  if (names == NULL || origins == NULL) return false;
  examples->label_columns = (Names){names, count};
  examples->label_origins = origins;
  examples->label_width = count;
  examples->label_name = table->labels.items[0]->about.name;
  for (size_t i = 0; i < count; i++) {
    TableColumn *label = table->labels.items[i];
    names[i] = label->about.name;
    origins[i] = label->about.origin;
    if (label->stored.word_count == 0) continue;
    /* With --positive, any word is simply another value. */
    if (count == 1 && (label->stored.number_count == 0 ||
                       (request->options->positive != NULL &&
                        label->stored.number_count <= label->stored.word_count &&
                        !condition_orders(&request->positive))))
      return take_classes(request, label, examples, error);
    blank_words(examples->labels.items + i, examples->count + examples->test_count, count);
    if (!add_stray_words(table, label, false, error) ||
        (label->reader.convention.wanted == WANTS_ANY &&
         !faults_add_advice(&table->faults,
                            "take each value of the label as a class with --task classification",
                            error)))
      return false;
  }
  return true;
}

/* Only `hansa data` goes on past faults. A site inspects its rows too, and must not, unless
 * a refusal would go around a query's noise. */
static bool face_faults(const DataRequest *request, Table *table, Examples *examples,
                        Error *error) {
  if (request->observations != NULL && request->observations->skips_faults) return true;
  if (request->purpose != FOR_INSPECTION || request->options->site != NULL)
    return faults_refuse(&table->faults, error);
  if (table->faults.items.count > 0 && examples->labels.count > 0)
    keep_rows(table, examples, has_labels);
  return examples->count > 0 ? faults_warn(&table->faults, request->options, error)
                             : faults_refuse(&table->faults, error);
}

bool table_classify(const DataRequest *request, Table *table, Examples *examples, Error *error) {
  if (table->text != NULL) examples->label_name = table->text->about.name;
  if (!classify_labels(request, table, examples, error)) return false;
  for (size_t slot = 0; slot < table->stored.count; slot++)
    if (!classify(request, table, slot, examples, error)) return false;
  const TableColumn *client = table->clients.count > 0 && request->purpose != FOR_ANALYSIS
                                  ? table->clients.items[0].column
                                  : NULL;
  return table_report_conventions(request, table, error) &&
         face_faults(request, table, examples, error) && report_columns(request, table, error) &&
         (client == NULL ||
          report_lookalikes(request, client->about.name, &examples->clients, error)) &&
         (!request->drops_missing || table->stored.count == 0 ||
          drop_incomplete_rows(request, table, examples, error));
}
