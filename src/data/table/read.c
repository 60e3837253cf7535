/* Reads a request's tables in one pass, or in more if the cells call for other conventions. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "data/table/frame.h"
#include "data/table/pieces.h"
#include "data/table/pipes.h"
#include "data/table/rows.h"
#include "data/table/settle.h"

typedef struct {
  Reading reading;
  Pipes *pipes;
  bool names_by_path, is_stale;
  Text warnings; /* each ends with a NUL. Only the last reading's are given */
} Files;

static void clear_stored(StoredCells *stored) {
  levels_destroy(&stored->words);
  memory_free(stored->codes.items);
  *stored = (StoredCells){.words = stored->words};
}

void table_destroy(Table *table) {
  for (size_t i = 0; i < table->column_count; i++) clear_stored(&table->columns[i].stored);
  for (size_t i = 0; i < table->sources.count; i++)
    column_reader_destroy(table->sources.items[i].reader);
  void *lists[] = {table->labels.items, table->plain.items,   table->clients.items,
                   table->groups.items, table->filters.items, table->ids.items,
                   table->stored.items, table->sources.items, table->cells.items,
                   table->absent.items, table->places.items};
  for (size_t i = 0; i < COUNT_OF(lists); i++) memory_free(lists[i]);
  faults_clear(&table->faults);
  pool_destroy(table->pool);
}

static bool is_needed(const Reading *reading, const TableColumn *column) {
  const Table *table = reading->table;
  bool is_owned = !reading->examples->reads_test,
       needed = column->about.use != COLUMN_LEFT_OUT && (!column->unnamed || column->chosen) &&
                (column->about.use != COLUMN_CLIENT || is_owned);
  for (size_t i = 0; i < table->clients.count; i++)
    needed |= table->clients.items[i].column == column && is_owned;
  return needed || column->is_needed;
}

/* Later files may have the columns in another order, and need not have those that go unused. */
static bool bind_columns(Reading *reading, Header *header, bool first, Error *error) {
  Table *table = reading->table;
  for (size_t i = 0; i < table->column_count; i++) {
    TableColumn *column = &table->columns[i];
    column->field = first ? i : NO_COLUMN;
    if (!first && is_needed(reading, column) &&
        !header_require(header, column->about.name, "a table like the first", &column->field,
                        error))
      return false;
  }
  for (size_t i = 0; i < table->ids.count; i++)
    if (table->ids.items[i]->field == NO_COLUMN &&
        !header_find(header, table->ids.items[i]->about.name, &table->ids.items[i]->field, error))
      return false;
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

static bool read_rows(Files *files, TableFile *file, Header *header, bool first, Error *error) {
  Reading *reading = &files->reading;
  Table *table = reading->table;
  if ((table->columns == NULL &&
       !(table_plan(reading->request, reading->dataset, file, header, table, error) &&
         table_start_readers(reading->request, reading->dataset, table, error))) ||
      !bind_columns(reading, header, first, error))
    return false;
  /* A file's types may follow from its rows. */
  if (!reading->request->reads_rows_alone || file->is_plain)
    files->is_stale |= table_take_types(table, file);
  reading->reader.file = file;
  if (!reading_start_file(reading, error) || !pieces_read(reading, file, error) ||
      !table_file_finish(file, error) || !reading_end_file(reading, error))
    return false;
  if (reading->rows_in_file == 0) data_warn(file->options, "'%s' has no rows", file->path);
  report_rows(reading, &reading->unowned, "client");
  report_rows(reading, &reading->unlabelled, describe_needed(table, reading->examples->batch));
  return true;
}

static String stem_of(const char *path) {
  String stem;
  stem.bytes = file_stem(path, &stem.length);
  return stem;
}

static uint64_t tag_file(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return hash_bytes(path, strlen(path));
  uint64_t identity[] = {status.st_dev, status.st_ino};
  return hash_bytes(identity, sizeof identity);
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

static bool read_file(Files *files, const char *path, bool first, Error *error) {
  Reading *reading = &files->reading;
  const DataOptions *options = reading->request->options;
  const char *known_name = reading->request->knows_labels ? reading->dataset->label_name
                           : options->labels.count > 0    ? options->labels.items[0]
                                                          : NULL;
  bool is_attached = attached_tensor(options->attachments, path) != NULL;
  const Value *piped = NULL;
  if (!is_attached && !pipes_read(files->pipes, path, &piped, error)) return false;
  Arena scratch = {0};
  Arena *names = reading->table->columns == NULL ? reading->examples->arena : &scratch;
  TableFile file;
  Header header = {0};
  reading->file_name = files->names_by_path ? (String){path, strlen(path)} : stem_of(path);
  reading->file_tag = tag_file(path);
  DataOptions plain;
  DataRequest request = is_attached ? plain_request(*reading->request, &plain) : *reading->request;
  reading->reader.request = &request;
  Known known = {known_name, request.has_schema ? reading->dataset : NULL};
  bool ok = table_file_open(&file, &request, path, piped, known, &scratch, error) &&
            header_create(&header, path, file.names, file.column_count,
                          reading->dataset->matching == MATCH_VALUES, names, error) &&
            read_rows(files, &file, &header, first, error);
  header_destroy(&header);
  table_file_close(&file);
  reading->reader.file = NULL;
  reading->reader.request = NULL;
  arena_destroy(&scratch);
  return ok;
}

/* Files of one name in different folders are still different clients. */
static bool check_file_names(Files *files, Error *error) {
  Names paths = files->reading.request->options->paths;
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
  files->names_by_path = stems.texts.count < paths.count;
  levels_destroy(&stems);
  levels_destroy(&whole);
  arena_destroy(&scratch);
  return ok;
}

/* Leaves only what was planned and settled. */
static void forget_reading(Files *files) {
  Reading *reading = &files->reading;
  Table *table = reading->table;
  for (TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    clear_stored(&column->stored);
    column->about.missing_count = 0;
    column->has_fault = false;
  }
  for (size_t i = 0; i < table->sources.count; i++) {
    table->sources.items[i].reader->evidence = (Evidence){0};
    table->sources.items[i].reader->numbers = (NumbersMet){0};
  }
  for (size_t i = 0; i < table->filters.count; i++) table->filters.items[i].filter.refused = 0;
  table->cells.count = table->places.count = reading->rows_seen = files->warnings.count = 0;
  faults_clear(&table->faults);
  examples_destroy(reading->examples);
  *reading->examples = examples_start(reading->examples->arena, reading->examples->batch);
  if (reading->request->observations != NULL) observations_clear(reading->request->observations);
  if (reading->request->frame != NULL) frame_destroy(reading->request->frame);
  const SiteLimits *site = reading->request->options->site;
  if (site != NULL && site->rows_by_failures != NULL)
    memset(site->rows_by_failures, 0, sizeof(size_t) << MAX_CALLER_FILTERS);
  files->is_stale = false;
}

/* Gives how many rows the training tables have. */
static bool read_once(Files *files, size_t *row_count, Error *error) {
  Reading *reading = &files->reading;
  const DataOptions *options = reading->request->options;
  for (size_t i = 0; i < options->paths.count; i++)
    if (!read_file(files, options->paths.items[i], i == 0, error)) return false;
  *row_count = reading->rows_seen;
  reading->examples->reads_test = true;
  for (size_t i = 0; i < options->test_paths.count; i++)
    if (!read_file(files, options->test_paths.items[i], false, error)) return false;
  return table_settle(reading->request, reading->table, &files->is_stale, error);
}

static bool check_some_kept(const Reading *reading, Names paths, size_t seen, size_t kept,
                            Error *error) {
  if (paths.count == 0 || kept > 0 || reading->request->purpose == FOR_ANALYSIS) return true;
  if (seen == 0) return fail(error, HANSA_DATA_ERROR, "'%s' has no rows of data", paths.items[0]);
  if (!faults_refuse(&reading->table->faults, error)) return false;
  error_set(error, HANSA_DATA_ERROR, "none of the %zu rows of '%s' %shas a label and a client",
            seen, paths.items[0], reading->table->filters.count > 0 ? "passes --where and " : "");
  if (reading->request->options->site != NULL) error->name = NO_ROWS_ERROR;
  return false;
}

static bool read_until_settled(Files *files, Error *error) {
  const Reading *reading = &files->reading;
  const DataOptions *options = reading->request->options;
  size_t seen;
  for (;; forget_reading(files)) {
    if (!read_once(files, &seen, error)) return false;
    if (!files->is_stale) break;
  }
  if (!check_some_kept(reading, options->paths, seen, reading->examples->count, error) ||
      !check_some_kept(reading, options->test_paths, reading->rows_seen - seen,
                       reading->examples->test_count, error))
    return false;
  for (size_t i = 0; i < reading->table->filters.count; i++) {
    const Filter *filter = &reading->table->filters.items[i].filter;
    data_warn(options, "--where '%s' leaves out %zu of %zu rows", filter->typed, filter->refused,
              reading->rows_seen);
  }
  return true;
}

static void hold_warning(void *warnings, const char *message) {
  text_add_bytes(warnings, message, strlen(message) + 1);
}

bool table_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                Error *error) {
  DataRequest quiet = *request;
  DataOptions options = *request->options;
  Pipes own = {0};
  Files files = {{&quiet, dataset, table, examples, .reader.faults = &table->faults},
                 .pipes = options.pipes != NULL ? options.pipes : &own};
  quiet.options = &options;
  if (options.warn != NULL) options.warn = hold_warning, options.warn_context = &files.warnings;
  table->faults.flags.arena = examples->arena;
  bool ok = check_file_names(&files, error) && read_until_settled(&files, error) &&
            (!files.warnings.failed || text_finish(&files.warnings, error) != NULL);
  for (size_t at = 0; at < files.warnings.count; at += strlen(files.warnings.items + at) + 1)
    data_warn(request->options, "%s", files.warnings.items + at);
  memory_free(files.warnings.items);
  attachments_destroy(&own.contents);
  reading_destroy(&files.reading);
  return ok;
}
