#include "data/table/file.h"

#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/readers/conversion.h"
#include "data/table/first_row.h"

/* Small enough that the records stay in the cache. */
enum { SLICE_BYTES = 32 * 1024 };

/* As a person may have done, with titles, notes and totals. In any other table, the first record
 * has the names and every other is a row. */
static bool is_laid_out(const TableFile *file) {
  return !file->is_plain && (file->kind == TABLE_DELIMITED || file->kind == TABLE_WORKBOOK);
}

static bool name_file(const TableFile *file, Error *error) {
  Error cause = *error;
  error_set(error, cause.status, "'%s': %s", file->path, cause.message);
  return fail_hint(error, "%s", cause.hint);
}

static bool refuse_encoding(const TableFile *file, Error *error) {
  const char *encoding = file->options->encoding;
  error_set(error, HANSA_DATA_ERROR, "'%s': line %zu is not %s text", file->path,
            file->records.line, encoding != NULL ? encoding : "UTF-8");
  return fail_hint(error, "name its encoding, as in --encoding windows-1252 or --encoding utf-16");
}

static bool feed(TableFile *file, Error *error) {
  if (file->kind != TABLE_DELIMITED)
    return converter_next(&file->converter, &file->records, &file->ended, error);
  TextStream *text = &file->text;
  if (file->offset == text->length) {
    if (text->invalid) return refuse_encoding(file, error);
    file->ended = text->ended;
    if (file->ended) return records_finish(&file->records, error) || name_file(file, error);
    file->offset = 0;
    return text_stream_next(text, error);
  }
  size_t start = file->offset;
  file->offset = text->length - start < SLICE_BYTES ? text->length : start + SLICE_BYTES;
  return records_feed(&file->records, text->chunk + start, file->offset - start, error) ||
         name_file(file, error);
}

/* Stays one record ahead, so that the last is known for what it is. */
static bool peek(TableFile *file, Record *record, Error *error) {
  Records *records = &file->records;
  while (file->next + 2 > records->places.count && !file->ended) {
    records_forget(records, file->next);
    file->next = 0;
    if (!feed(file, error)) return false;
  }
  *record = file->next < records->places.count ? records_at(records, file->next) : (Record){0};
  return true;
}

static bool check_header(TableFile *file, Error *error) {
  const Records *records = &file->records;
  while (!file->ended && records->places.count <= FIRST_ROW_SAMPLE &&
         records->bytes.count < TEXT_CHUNK_BYTES)
    if (!feed(file, error)) return false;
  if (!first_row_is_data(records)) return true;
  size_t line = records->places.items[0].line;
  error_set(error, HANSA_DATA_ERROR,
            "'%s' seems to have no header: line %zu holds values, not the names of columns",
            file->path, line);
  return fail_hint(error, "add --no-header, or --skip-lines N if the names are on line N + 1");
}

static bool read_names(TableFile *file, Arena *arena, Error *error) {
  Record first = records_at(&file->records, 0);
  file->column_count = first.count;
  file->names = arena_allocate(arena, first.count, sizeof *file->names, error);
  for (size_t i = 0; file->names != NULL && i < first.count; i++) {
    Spelling number = number_spell((double)i + 1);
    const char *name = file->has_header ? record_field(&first, i) : number.text;
    file->names[i] = arena_copy_text(arena, name, strlen(name), error);
    if (file->names[i] == NULL) return false;
  }
  file->next += file->has_header;
  return file->names != NULL;
}

/* `letters` has one for each column. */
static bool read_types(TableFile *file, String letters, Arena *arena, Error *error) {
  if (letters.length != file->column_count)
    return fail(error, HANSA_USAGE_ERROR, "'%s' has %zu columns, but types for %zu", file->path,
                file->column_count, letters.length);
  StatedType *types = arena_allocate(arena, letters.length, sizeof *types, error);
  for (size_t i = 0; types != NULL && i < letters.length; i++)
    types[i] = letters.bytes[i] == LETTER_NUMBERS ? STATED_NUMBERS
               : letters.bytes[i] == LETTER_TEXT  ? STATED_TEXT
                                                  : STATED_NOTHING;
  return (file->types = types) != NULL;
}

static bool read_any_types(TableFile *file, Arena *arena, Error *error) {
  const Converter *converter = &file->converter;
  if (file->kind != TABLE_DELIMITED)
    return read_types(file, (String){converter->types.items, converter->types.count}, arena, error);
  Path name = file_path(file->path, "types");
  const Value *attached = attached_tensor(file->options->attachments, name.text);
  Stream letters;
  return attached == NULL || (stream_of_tensor(&letters, attached, name.text, error) &&
                              read_types(file, letters.rest, arena, error));
}

static bool start_text(TableFile *file, const DataRequest *request, const Value *held,
                       const char *known_name, Error *error) {
  TextStream *text = &file->text;
  Stream bytes;
  if (!(held != NULL ? stream_of_tensor(&bytes, held, file->path, error)
                     : stream_open(&bytes, file->path, error)) ||
      !text_stream_start(text, bytes, file->options->encoding, error) ||
      !text_stream_next(text, error))
    return false;
  if (memchr(text->chunk, '\0', text->length < 4 ? text->length : 4) != NULL)
    return refuse_encoding(file, error);
  Layout *layout = &file->layout;
  if (!layout_detect(request, known_name, text->chunk, text->length, text->ended, layout, error))
    return false;
  file->offset = layout_skip_lines(text->chunk, text->length, layout->skipped_lines);
  if (file->offset == text->length && !text->ended && !text->invalid)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': the lines to skip pass the limit of %d MiB",
                file->path, TEXT_CHUNK_BYTES >> 20);
  records_start(&file->records, layout->delimiter, layout->skipped_lines + 1, true);
  return true;
}

bool table_file_open(TableFile *file, const DataRequest *request, const char *path,
                     const Value *piped, Known known, Arena *arena, Error *error) {
  const DataOptions *options = request->options;
  const Value *attached = attached_tensor(options->attachments, path);
  *file = (TableFile){
      .path = path, .layout = {',', 0, MARK_POINT}, .options = options, .records.line = 1};
  if (attached == NULL && !table_kind_of(path, piped, &file->kind, error)) return false;
  file->is_plain = attached != NULL;
  file->keeps_empty_rows = request_predicts(request) && !request->has_earlier_rules;
  file->has_header = !is_laid_out(file) || !options->no_header;
  Record first;
  if (!(file->kind == TABLE_DELIMITED
            ? start_text(file, request, piped != NULL ? piped : attached, known.name, error)
            : converter_start(&file->converter, request, path, piped, file->kind, known, error)) ||
      !peek(file, &first, error))
    return false;
  if (first.count == 0) return fail(error, HANSA_DATA_ERROR, "'%s' is empty", path);
  if (first.count > MAX_COLUMNS)
    return fail(error, HANSA_LIMIT_ERROR, "'%s' has %zu columns, past the limit of %d", path,
                first.count, MAX_COLUMNS);
  bool is_guessed = is_laid_out(file) && !options->has_skip_lines;
  if (is_guessed &&
      (file->kind == TABLE_WORKBOOK ? first.line > 1 : file->layout.skipped_lines > 0))
    data_warn(options, "'%s': the table is taken to start on line %zu; --skip-lines changes that",
              path, first.line);
  return (!is_guessed || !file->has_header || check_header(file, error)) &&
         read_names(file, arena, error) && read_any_types(file, arena, error) &&
         (attached == NULL || lent_columns_find(&file->lent, options->attachments, path,
                                                file->column_count, arena, error));
}

static bool repeats_header(const TableFile *file, const Record *record) {
  if (!file->has_header || file->column_count < 2) return false;
  for (size_t i = 0; i < file->column_count; i++)
    if (strcmp(record_field(record, i), file->names[i]) != 0) return false;
  return true;
}

static bool starts_with_total(const Record *record) {
  static const char *const words[] = {"total", "totals", "total:", "grand total", "sum"};
  const char *first = record_field(record, 0);
  for (size_t i = 0; i < COUNT_OF(words); i++)
    if ((*first | 0x20) == *words[i] && strcasecmp(first, words[i]) == 0) return true;
  return false;
}

static void report(const TableFile *file, Tally tally, const char *what) {
  if (tally.count > 0)
    data_warn(file->options, "'%s': %zu %s %s (first on line %zu)", file->path, tally.count,
              tally.count == 1 ? "line" : "lines", what, tally.first_line);
}

/* The tally for a record that is not data, or NULL. */
static Tally *find_fault(TableFile *file, const Record *record) {
  if (!is_laid_out(file)) return NULL;
  if (record->count == 1 && file->column_count > 2) return &file->notes;
  if (repeats_header(file, record)) return &file->repeated_headers;
  if (!starts_with_total(record)) return NULL;
  bool is_last = file->ended && file->next == file->records.places.count;
  if (is_last && file->totals.count == 0 && file->column_count > 1) return &file->notes;
  tally_add(&file->totals, record->line);
  return NULL;
}

static bool add_lent_columns(TableFile *file, Record *row, Error *error) {
  LentColumns *lent = &file->lent;
  if (row->count == 0 ? lent->row != lent->row_count
                      : lent->row++ == lent->row_count || row->count != lent->field_count)
    return fail(error, HANSA_USAGE_ERROR,
                "the text of '%s' does not fit the columns that were lent with it", file->path);
  if (row->count > 0) row->count = file->column_count, row->lent = lent;
  return true;
}

/* Gives a row of missing cells for one that was left out before the record. A blank line is such a
 * row where there is one column. What follows the last row is mostly padding. */
static bool take_empty_row(TableFile *file, Record *row) {
  static const uint32_t start = 0;
  bool is_end = row->count == 0, is_narrow = file->column_count == 1;
  RecordPlace *place = is_end ? &file->records.open : &file->records.places.items[file->next];
  if (is_end && !is_narrow && !file->is_plain) return false;
  size_t *left = place->empty_records > 0 ? &place->empty_records
                 : is_narrow && !is_end   ? &place->blank_lines
                                          : NULL;
  if (left == NULL || *left == 0) return false;
  *row = (Record){"", &start, 1, place->line - (*left)--, NULL};
  return true;
}

bool table_file_next(TableFile *file, Record *row, Error *error) {
  for (;;) {
    if (!peek(file, row, error)) return false;
    if (file->keeps_empty_rows && take_empty_row(file, row)) return true;
    if (row->count == 0) break;
    file->next++;
    Tally *fault = find_fault(file, row);
    if (fault == NULL) break;
    tally_add(fault, row->line);
  }
  if (file->lent.items != NULL) return add_lent_columns(file, row, error);
  if (row->count == 0) {
    report(file, file->notes, "left out as a note or a total");
    report(file, file->repeated_headers, "left out for repeating the header");
    report(file, file->short_rows, "with too few cells, the last being taken as missing");
  } else if (row->count < file->column_count && *file->names[row->count] != '\0') {
    tally_add(&file->short_rows, row->line);
  }
  for (size_t i = file->column_count; i < row->count; i++) {
    if (*record_field(row, i) == '\0') continue;
    error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has %zu cells, but there are %zu columns",
              file->path, row->line, row->count, file->column_count);
    return fail_hint(error, "put quotes around a cell that holds the delimiter, or say how the "
                            "table is laid out with --delimiter and --skip-lines");
  }
  return true;
}

void table_file_close(TableFile *file) {
  converter_stop(&file->converter);
  text_stream_close(&file->text);
  records_destroy(&file->records);
}
