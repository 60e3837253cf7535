/* Decides whether each column that was read holds numbers, categories, or nothing to learn from. */
#include <string.h>
#include <strings.h>

#include "data/table/table.h"
#include "data/unicode.h"

/* Unasked, a column is a category if it has few values, or not many and they repeat. */
enum { FEW_LEVELS = 12, MANY_LEVELS = 100, SHORTEST_COUNTER = 10, NAMED_COLUMNS = 50 };

static bool refuse_word(const TableColumn *column, const char *cure, Error *error) {
  const Sighting *word = &column->first_word;
  error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has '%.200s' in '%s', a column of numbers",
            word->path, word->line, word->text, column->about.name);
  return fail_hint(error,
                   "correct it; or use --missing-marker '%.100s' to take it as missing, "
                   "--where to leave out its row%s",
                   word->text, cure);
}

static bool is_named_as_id(const char *name) {
  size_t length = strlen(name);
  if (strcasecmp(name, "id") == 0 || strcasecmp(name, "rownames") == 0) return true;
  if (length < 3 || strcasecmp(name + length - 2, "id") != 0) return false;
  char before = name[length - 3];
  return strchr(" _-.", before) != NULL || (name[length - 2] == 'I' && before >= 'a');
}

static bool is_id(const Table *table, size_t slot, size_t row_count) {
  const TableColumn *column = table->stored.items[slot];
  if (is_named_as_id(column->about.name)) return true;
  if (column != table->columns || row_count < SHORTEST_COUNTER) return false;
  const Cell *cells = table->cells.items + slot;
  for (size_t row = 0; row < row_count; row++)
    if (cells[row * table->stored.count].number != (float)((double)row + (cells->number != 0)))
      return false;
  return true;
}

static bool holds_dates(const Levels *words) {
  size_t dates = 0;
  for (size_t i = 0; i < words->texts.count; i++) dates += text_is_date(words->texts.items[i]);
  return 2 * dates > words->texts.count;
}

static void leave_out(TableColumn *column, const char *reason) {
  column->about.use = COLUMN_LEFT_OUT;
  column->about.reason = reason;
  column->about.is_candidate = !column->unnamed;
}

static bool classify_words(Table *table, size_t slot, size_t row_count, Error *error) {
  static const char cure[] = ", or --categorical or --drop for the whole column";
  TableColumn *column = table->stored.items[slot];
  Levels *words = &column->words;
  size_t word_levels = words->texts.count;
  if (column->number_count > column->word_count) return refuse_word(column, cure, error);
  if (column->number_count > 0 &&
      !cells_spell_numbers(table->cells.items + slot, row_count, table->stored.count, words, error))
    return false;
  size_t levels = words->texts.count, number_levels = levels - word_levels;
  if (number_levels > FEW_LEVELS && number_levels > word_levels)
    return refuse_word(column, cure, error);
  column->about.use = COLUMN_CATEGORY;
  if (column->chosen)
    return levels <= MAX_LEVELS || fail(error, HANSA_LIMIT_ERROR,
                                        "the column '%s' has more than the limit of %d categories",
                                        column->about.name, MAX_LEVELS);
  if (holds_dates(words))
    leave_out(column, "dates");
  else if (levels > FEW_LEVELS && 2 * levels > column->number_count + column->word_count)
    leave_out(column, "ids or free text");
  else if (levels > MANY_LEVELS)
    leave_out(column, "over 100 categories");
  return true;
}

static bool classify(const DataRequest *request, Table *table, size_t slot,
                     const Examples *examples, Error *error) {
  TableColumn *column = table->stored.items[slot];
  if (request->has_schema && !column->categorical)
    return column->word_count == 0 || refuse_word(column, "", error);
  /* Another site may have what this one lacks. */
  bool is_wanted = request->has_schema || (request->options->site != NULL && column->chosen);
  if (column->word_count + column->number_count == 0 && !is_wanted)
    leave_out(column, "empty");
  else if (column->unnamed && !column->chosen)
    leave_out(column, "no name");
  else if (!column->chosen && is_id(table, slot, examples->count))
    leave_out(column, "ids");
  else if (column->word_count > 0)
    return classify_words(table, slot, examples->count + examples->test_count, error);
  return true;
}

/* Warns of values such as 'Male' and 'male', which are kept apart. */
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
      ok = report_lookalikes(request, about->name, &column->words, error);
    if (about->use != COLUMN_LEFT_OUT || table_column_is_padding(column)) continue;
    if (count++ < NAMED_COLUMNS)
      text_add(&text, "%s'%s' (%s)", count > 1 ? ", " : "", about->name, about->reason);
  }
  if (count > NAMED_COLUMNS) text_add(&text, " and %zu more", count - NAMED_COLUMNS);
  if (ok && count > 0 && !text.failed)
    data_warn(request->options, "columns left out: %s; --features or --categorical brings one in",
              text.items);
  memory_free(text.items);
  return ok;
}

static bool is_complete(const Table *table, const Cell *cells) {
  for (size_t i = 0; i < table->stored.count; i++)
    if (cell_is_missing(cells[i]) && table->stored.items[i]->about.use != COLUMN_LEFT_OUT)
      return false;
  return true;
}

static void move_targets(Examples *examples, size_t from, size_t to) {
  size_t width = examples->label_width;
  if (examples->labels.count > 0)
    memmove(examples->labels.items + to * width, examples->labels.items + from * width,
            width * sizeof(Cell));
  for (size_t i = 0; i < examples->batch->count; i++) {
    if (examples->plain[i].count == 0) continue;
    size_t size = shape_bytes(&examples->batch->items[i].row);
    memmove(examples->plain[i].items + to * size, examples->plain[i].items + from * size, size);
  }
}

static bool drop_incomplete_rows(const DataRequest *request, Table *table, Examples *examples,
                                 Error *error) {
  size_t total = examples->count + examples->test_count, width = table->stored.count;
  size_t kept = 0, kept_for_training = 0;
  for (size_t row = 0; row < total; row++) {
    const Cell *cells = table->cells.items + row * width;
    if (!is_complete(table, cells)) continue;
    memmove(table->cells.items + kept * width, cells, width * sizeof *cells);
    move_targets(examples, row, kept);
    if (row < examples->owners.count) examples->owners.items[kept] = examples->owners.items[row];
    kept++;
    kept_for_training += row < examples->count;
  }
  if (kept_for_training == 0 || (kept == kept_for_training && examples->test_count > 0)) {
    error_set(error, HANSA_DATA_ERROR, "--missing drop leaves no %srows: each lacks a feature",
              kept_for_training > 0 ? "test " : "");
    return fail_hint(error, "--drop the emptiest columns, which `hansa data` shows");
  }
  examples->count = kept_for_training;
  examples->test_count = kept - kept_for_training;
  if (examples->labels.count > 0) examples->labels.count = kept * examples->label_width;
  if (examples->owners.count > 0) examples->owners.count = kept_for_training;
  if (kept < total)
    data_warn(request->options, "--missing drop leaves out %zu of %zu rows", total - kept, total);
  return true;
}

static bool classify_labels(const DataRequest *request, const Table *table, Examples *examples,
                            Error *error) {
  size_t count = table->labels.count;
  if (count == 0) return true;
  const char **names = arena_allocate(examples->arena, count, sizeof *names, error);
  if (names == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    if (count > 1 && table->labels.items[i]->word_count > 0)
      return refuse_word(table->labels.items[i], "", error);
    names[i] = table->labels.items[i]->about.name;
  }
  examples->label_columns = (Names){names, count};
  examples->label_width = count;
  TableColumn *label = table->labels.items[0];
  size_t words = label->word_count;
  bool needs_numbers =
      request->label_encoding == ENCODING_STANDARDISED || condition_orders(&request->positive);
  if (words > 0 && (needs_numbers ? label->number_count > 0 : label->number_count > words))
    return refuse_word(label, needs_numbers ? "" : ", or --task classification", error);
  if (label->words.texts.count > MAX_LEVELS)
    return fail(error, HANSA_LIMIT_ERROR, "the label '%s' has more than the limit of %d classes",
                label->about.name, MAX_LEVELS);
  examples->label_name = label->about.name;

  examples->label_words = label->words;
  label->words = (Levels){0};
  return report_lookalikes(request, label->about.name, &examples->label_words, error);
}

bool table_classify(const DataRequest *request, Table *table, Examples *examples, Error *error) {
  if (table->text != NULL) examples->label_name = table->text->about.name;
  if (!classify_labels(request, table, examples, error)) return false;
  for (size_t slot = 0; slot < table->stored.count; slot++)
    if (!classify(request, table, slot, examples, error)) return false;
  const TableColumn *client = table->clients.count > 0 ? table->clients.items[0] : NULL;
  return report_columns(request, table, error) &&
         (client == NULL ||
          report_lookalikes(request, client->about.name, &examples->clients, error)) &&
         (!request->drops_missing || table->stored.count == 0 ||
          drop_incomplete_rows(request, table, examples, error));
}
