/* Reads a table's files in one pass. Each cell that may become a feature is kept in four bytes. */
#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/plain.h"
#include "data/spellings.h"
#include "data/table/observations.h"
#include "data/table/table.h"
#include "data/unicode.h"

typedef struct {
  const DataRequest *request;
  Dataset *dataset;
  Table *table;
  Examples *examples;
  CellReader reader;
  bool names_by_path;
  String file_name;
  Text client;
  Tally unlabelled, unowned;
  size_t rows_seen;
} Reading;

void table_destroy(Table *table) {
  for (size_t i = 0; i < table->column_count; i++) levels_destroy(&table->columns[i].words);
  memory_free(table->labels.items);
  memory_free(table->plain.items);
  memory_free(table->clients.items);
  memory_free(table->filters.items);
  memory_free(table->stored.items);
  memory_free(table->cells.items);
}

static bool read_content(Reading *reading, const Record *row, TableColumn *column, Content *content,
                         Error *error) {
  const char *text = record_field(row, column->field);
  const Respelling *other = column->respellings;
  while (other != NULL && strcmp(other->from, text) != 0) other = other->next;
  return cell_read(&reading->reader, other != NULL ? other->to : text, &column->marks, content,
                   error) ||
         fail_note(error, "in the column '%s'", column->about.name);
}

static bool store_word(Reading *reading, TableColumn *column, const char *word, Cell *cell,
                       Error *error) {
  uint32_t code = MAX_LEVELS;
  if (column->words.texts.count <= MAX_LEVELS &&
      !levels_add(&column->words, word, strlen(word), &code, error))
    return false;
  if (column->word_count++ == 0)
    column->first_word =
        (Sighting){reading->reader.file->path, column->words.texts.items[0], reading->reader.line};
  *cell = cell_of_word(code);
  return true;
}

static bool store(Reading *reading, TableColumn *column, const Content *content, Cell *cell,
                  Error *error) {
  if (content->holds == HOLDS_NOTHING) {
    column->about.missing_count++;
    cell->bits = CELL_MISSING;
    return true;
  }
  if (content->holds == HOLDS_WORD || column->categorical)
    return store_word(reading, column, cell_category(&reading->reader, content), cell, error);
  if (fabs(content->number) > FLT_MAX) {
    error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has '%s' in '%s', too large for float32",
              reading->reader.file->path, reading->reader.line, content->text, column->about.name);
    return fail_hint(error, "if it stands for a missing value, name it with --missing-marker");
  }
  column->number_count++;
  cell->number = (float)content->number + 0.0F; /* which turns -0 into 0 */
  return true;
}

/* `failures` gets a bit for each filter of a site's caller that the row fails, or all bits if it
 * fails any other. */
static bool apply_filters(Reading *reading, const Record *row, size_t *failures, Error *error) {
  const SiteLimits *site = reading->request->options->site;
  bool counts = site != NULL && site->rows_by_failures != NULL && !reading->examples->reads_test;
  *failures = 0;
  const Filter *unanswered = NULL;
  for (size_t i = 0; i < reading->table->filters.count; i++) {
    Filter *filter = &reading->table->filters.items[i];
    Content content;
    if (!read_content(reading, row, filter->column, &content, error)) return false;
    const char *text =
        content.holds == HOLDS_NOTHING ? "" : cell_category(&reading->reader, &content);
    if (content.holds == HOLDS_WORD && condition_orders(&filter->condition)) {
      unanswered = filter;
    } else if (!condition_accepts_text(&filter->condition, text)) {
      filter->refused++;
      *failures |= counts && i >= site->own_filter_count ? (size_t)1 << (i - site->own_filter_count)
                                                         : SIZE_MAX;
    }
  }
  if (counts && *failures != SIZE_MAX) site->rows_by_failures[*failures]++;
  return unanswered == NULL || *failures != 0 ||
         fail(error, HANSA_DATA_ERROR, "'%s': line %zu has '%s' where --where '%s' needs a number",
              reading->reader.file->path, row->line, record_field(row, unanswered->column->field),
              unanswered->typed);
}

/* Joins the parts of the id with slashes, escaping any of their own. Empty if one is missing. */
static bool spell_client(Reading *reading, const Record *row, Error *error) {
  const Table *table = reading->table;
  Text *client = &reading->client;
  client->count = 0;
  for (size_t i = 0; i < table->clients.count; i++) {
    TableColumn *column = table->clients.items[i];
    String part = reading->file_name;
    if (column != NULL) {
      Content content;
      if (!cell_read(&reading->reader, record_field(row, column->field), NULL, &content, error))
        return false;
      if (content.holds == HOLDS_NOTHING) {
        column->about.missing_count++;
        client->count = 0;
        return true;
      }
      part = (String){content.text, strlen(content.text)};
    }
    if (table->clients.count == 1) text_add_bytes(client, part.bytes, part.length);
    if (i > 0) text_add_bytes(client, "/", 1);
    for (size_t at = 0; table->clients.count > 1 && at < part.length; at++) {
      if (part.bytes[at] == '/' || part.bytes[at] == '\\') text_add_bytes(client, "\\", 1);
      text_add_bytes(client, part.bytes + at, 1);
    }
  }
  return !client->failed || text_finish(client, error) != NULL;
}

static bool store_features(Reading *reading, const Record *row, Error *error) {
  Table *table = reading->table;
  if (!list_reserve(&table->cells, table->cells.count + table->stored.count, error)) return false;
  for (size_t i = 0; i < table->stored.count; i++) {
    Content content;
    TableColumn *column = table->stored.items[i];
    if (!read_content(reading, row, column, &content, error) ||
        !store(reading, column, &content, &table->cells.items[table->cells.count++], error))
      return false;
  }
  return true;
}

/* Each of these clears `found` if the row lacks the value. */
static bool store_label(Reading *reading, const Record *row, TableColumn *column, bool *found,
                        Error *error) {
  Content content;
  Cell cell;
  if (!read_content(reading, row, column, &content, error) ||
      !store(reading, column, &content, &cell, error))
    return false;
  *found &= !cell_is_missing(cell);
  return list_push(&reading->examples->labels, cell, error);
}

static bool store_plain(Reading *reading, const Record *row, PlainSource source, bool *found,
                        Error *error) {
  const BatchColumn *target = &reading->dataset->batch.items[source.target];
  Content content;
  if (!read_content(reading, row, source.column, &content, error)) return false;
  /* A prediction is owed for every row, so there a gap is an error. */
  if (content.holds == HOLDS_NOTHING && reading->request->purpose != FOR_PREDICTION) {
    source.column->about.missing_count++;
    return *found = false, true;
  }
  int truth =
      content.holds == HOLDS_WORD && target->dtype == DTYPE_BOOL ? spelling_truth(content.text) : 0;
  double number = content.holds == HOLDS_NUMBER ? content.number
                  : truth != 0                  ? (double)(truth > 0)
                                                : NAN;
  Label words;
  const char *wanted = plain_objection(target, number, &words);
  if (wanted != NULL) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s': line %zu has '%.200s' in '%s', where the task takes %s",
              reading->reader.file->path, row->line, record_field(row, source.column->field),
              source.column->about.name, wanted);
    return fail_hint(error,
                     "correct it; or use --map to read it as another value, --missing-marker to "
                     "take it as missing, or --where to leave out its row");
  }
  void *element =
      examples_add_plain(reading->examples, source.target, dtype_size(target->dtype), error);
  if (element != NULL) plain_store(target->dtype, number, element);
  return element != NULL;
}

/* The text, or the labels and the plain columns. If the row lacks one, none is kept. */
static bool store_targets(Reading *reading, const Record *row, bool *found, Error *error) {
  const Table *table = reading->table;
  Examples *examples = reading->examples;
  *found = true;
  if (table->text != NULL) {
    const char *text = record_field(row, table->text->field);
    *found = *text != '\0';
    table->text->about.missing_count += !*found;
    return !*found || examples_add_text(examples, text, strlen(text), error);
  }
  for (size_t i = 0; i < table->labels.count; i++)
    if (!store_label(reading, row, table->labels.items[i], found, error)) return false;
  for (size_t i = 0; i < table->plain.count; i++)
    if (!store_plain(reading, row, table->plain.items[i], found, error)) return false;
  if (*found) return true;
  examples->labels.count -= table->labels.count;
  for (const PlainSource *source = table->plain.items;
       source < table->plain.items + table->plain.count; source++)
    examples->plain[source->target].count =
        (examples->count + examples->test_count) *
        shape_bytes(&examples->batch->items[source->target].row);
  return true;
}

/* Rows that name no client are all one client's, and those with no group are the group "". */
static bool observe_row(Reading *reading, const Record *row, bool owned, bool passes,
                        Error *error) {
  const SiteLimits *site = reading->request->options->site;
  Observations *observations = reading->request->observations;
  const Table *table = reading->table;
  Content content = {0};
  Text group = {0};
  bool ok = table->group == NULL || read_content(reading, row, table->group, &content, error);
  if (ok)
    text_add(&group, "%s",
             content.holds != HOLDS_NOTHING ? cell_category(&reading->reader, &content) : "");
  ok = ok && (!group.failed || text_finish(&group, error) != NULL) &&
       (table->observed == NULL || read_content(reading, row, table->observed, &content, error)) &&
       observations_add(observations, &reading->reader, group.items,
                        table->observed != NULL ? &content : NULL, error);
  memory_free(group.items);
  while (ok && site != NULL && site->rows_by_failures != NULL &&
         observations->origins.count < observations->items.count)
    ok =
        list_push(&observations->origins, ((Origin){(uint32_t)reading->rows_seen, !passes}), error);
  while (ok && reading->examples->count < observations->items.count)
    ok = examples_add_owner(reading->examples, owned ? reading->client.items : "",
                            owned ? reading->client.count : 0, error) &&
         examples_count_row(reading->examples, error);
  return ok;
}

static bool add_row(Reading *reading, const Record *row, Error *error) {
  Examples *examples = reading->examples;
  size_t failures;
  bool found, owned = reading->table->clients.count > 0 && !reading->examples->reads_test;
  reading->reader.line = row->line;
  reading->rows_seen++;
  if (!apply_filters(reading, row, &failures, error)) return false;
  if (failures == SIZE_MAX || (failures != 0 && reading->request->purpose != FOR_ANALYSIS))
    return true;
  if (owned && !spell_client(reading, row, error)) return false;
  if (owned && reading->client.count == 0) {
    tally_add(&reading->unowned, row->line);
    return true;
  }
  if (reading->request->purpose == FOR_ANALYSIS)
    return observe_row(reading, row, owned, failures == 0, error);
  if (!store_targets(reading, row, &found, error)) return false;
  if (!found) {
    tally_add(&reading->unlabelled, row->line);
    return true;
  }
  return (!owned ||
          examples_add_owner(examples, reading->client.items, reading->client.count, error)) &&
         examples_count_row(examples, error) && store_features(reading, row, error);
}

/* Later files may have the columns in another order, and need not have those that go unused. */
static bool bind_columns(Reading *reading, Header *header, bool first, Error *error) {
  Table *table = reading->table;
  for (size_t i = 0; i < table->column_count; i++) {
    TableColumn *column = &table->columns[i];
    column->marks = (Marks){0};
    column->field = i;
    if (first) continue;
    bool needed = column->about.use != COLUMN_LEFT_OUT && (!column->unnamed || column->chosen) &&
                  (column->about.use != COLUMN_CLIENT || !reading->examples->reads_test);
    for (size_t j = 0; j < table->clients.count; j++)
      needed |= table->clients.items[j] == column && !reading->examples->reads_test;
    column->field = NO_COLUMN;
    if ((needed || column->filtered) &&
        !header_require(header, column->about.name, "a table like the first", &column->field,
                        error))
      return false;
  }
  return true;
}

static const char *describe_needed(const Table *table, const BatchColumns *batch) {
  if (table->text != NULL) return "text";
  bool has_plain_input =
      table->plain.count > 0 && batch->items[table->plain.items[0].target].is_input;
  return has_plain_input ? "label, or no value for an input of the task" : "label";
}

static void report_rows(Reading *reading, Tally *tally, const char *lacking) {
  if (tally->count > 0)
    data_warn(reading->request->options,
              "'%s': %zu %s left out for having no %s (first on line %zu); if a value such as NA "
              "is real, name it with --not-missing",
              reading->reader.file->path, tally->count, tally->count == 1 ? "row is" : "rows are",
              lacking, tally->first_line);
  *tally = (Tally){0};
}

static bool read_rows(Reading *reading, TableFile *file, Header *header, Error *error) {
  bool first = reading->table->columns == NULL;
  if ((first &&
       !table_plan(reading->request, reading->dataset, file, header, reading->table, error)) ||
      !bind_columns(reading, header, first, error))
    return false;
  reading->reader.file = file;
  size_t seen = reading->rows_seen;
  for (Record row;;) {
    if (!table_file_next(file, &row, error)) return false;
    if (row.count == 0) break;
    if (!add_row(reading, &row, error)) return false;
  }
  if (reading->rows_seen == seen) data_warn(file->options, "'%s' has no rows", file->path);
  report_rows(reading, &reading->unowned, "client");
  report_rows(reading, &reading->unlabelled,
              describe_needed(reading->table, reading->examples->batch));
  return true;
}

static String stem_of(const char *path) {
  String stem;
  stem.bytes = file_stem(path, &stem.length);
  return stem;
}

/* An attached table is plain CSV, whatever the flags say of the files beside it. */
static DataRequest plain_request(DataRequest request, DataOptions *options) {
  *options = *request.options;
  options->encoding = NULL;
  options->no_header = false;
  options->has_skip_lines = true;
  options->skip_lines = 0;
  request.options = options;
  request.delimiter = ',';
  request.decimal = MARK_POINT;
  return request;
}

static bool read_file(Reading *reading, const char *path, Error *error) {
  const DataOptions *options = reading->request->options;
  const char *known_name = reading->request->has_schema ? reading->dataset->label_name
                           : options->labels.count > 0  ? options->labels.items[0]
                                                        : NULL;
  Arena scratch = {0};
  Arena *names = reading->table->columns == NULL ? reading->examples->arena : &scratch;
  TableFile file;
  Header header = {0};
  reading->file_name = reading->names_by_path ? (String){path, strlen(path)} : stem_of(path);
  DataOptions plain;
  DataRequest request = attached_tensor(options->attachments, path) != NULL
                            ? plain_request(*reading->request, &plain)
                            : *reading->request;
  reading->reader.request = &request;
  bool ok = table_file_open(&file, &request, path, known_name, &scratch, error) &&
            header_create(&header, path, file.names, file.column_count, names, error) &&
            read_rows(reading, &file, &header, error);
  header_destroy(&header);
  table_file_close(&file);
  reading->reader.file = NULL;
  reading->reader.request = NULL;
  arena_destroy(&scratch);
  return ok;
}

/* Files of one name in different folders are still different clients. */
static bool check_file_names(Reading *reading, Error *error) {
  Names paths = reading->request->options->paths;
  Arena scratch = {0};
  Levels stems = {.arena = &scratch}, whole = {.arena = &scratch};
  bool ok = true;
  for (size_t i = 0; ok && i < paths.count; i++) {
    const char *path = paths.items[i];
    String stem = stem_of(path);
    uint32_t code;
    ok = levels_add(&stems, stem.bytes, stem.length, &code, error) &&
         levels_add(&whole, path, strlen(path), &code, error) &&
         (code == i || fail(error, HANSA_USAGE_ERROR, "'%s' is given twice", path));
  }
  reading->names_by_path = stems.texts.count < paths.count;
  levels_destroy(&stems);
  levels_destroy(&whole);
  arena_destroy(&scratch);
  return ok;
}

static bool read_files(Reading *reading, Names paths, Error *error) {
  const Examples *examples = reading->examples;
  size_t seen = reading->rows_seen;
  for (size_t i = 0; i < paths.count; i++)
    if (!read_file(reading, paths.items[i], error)) return false;
  if (paths.count == 0 || reading->request->purpose == FOR_ANALYSIS ||
      (reading->examples->reads_test ? examples->test_count : examples->count) > 0)
    return true;
  if (reading->rows_seen == seen)
    return fail(error, HANSA_DATA_ERROR, "'%s' has no rows of data", paths.items[0]);
  return fail(error, HANSA_DATA_ERROR, "none of the %zu rows of '%s' %shas a label and a client",
              reading->rows_seen - seen, paths.items[0],
              reading->table->filters.count > 0 ? "passes --where and " : "");
}

bool table_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                Error *error) {
  const DataOptions *options = request->options;
  Reading reading = {request, dataset, table, .examples = examples};
  bool ok = check_file_names(&reading, error) && read_files(&reading, options->paths, error);
  examples->reads_test = true;
  ok = ok && read_files(&reading, options->test_paths, error);
  for (size_t i = 0; ok && i < table->filters.count; i++)
    data_warn(options, "--where '%s' leaves out %zu of %zu rows", table->filters.items[i].typed,
              table->filters.items[i].refused, reading.rows_seen);
  memory_free(reading.client.items);
  memory_free(reading.reader.composed.items);
  return ok;
}
