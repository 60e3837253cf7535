#include "data/table/file.h"

#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/readers/conversion.h"
#include "data/records/first_row.h"

/* Small enough that a piece stays in the cache, and large enough for many rows of a wide table. */
enum { LEAST_PIECE_BYTES = 64 * 1024, MOST_PIECE_BYTES = 512 * 1024, PIECE_BYTES_A_COLUMN = 256 };

/* As a person may have done, with titles, notes and totals. In any other table, the first record
 * has the names and every other is a row. */
static bool is_laid_out(const TableFile *file) {
  return !file->is_plain && (file->kind == TABLE_DELIMITED || file->kind == TABLE_WORKBOOK);
}

static bool refuse_encoding(const TableFile *file, size_t line, Error *error) {
  const char *encoding = file->options->encoding;
  error_set(error, HANSA_DATA_ERROR, "'%s': line %zu is not %s text", file->path, line,
            encoding != NULL ? encoding : "UTF-8");
  return fail_hint(error, "name its encoding, as in --encoding windows-1252 or --encoding utf-16");
}

/* ---- Pieces ---- */

static bool add_bytes(Records *records, const char *bytes, size_t length, Error *error) {
  if (!list_reserve(&records->bytes, records->bytes.count + length + 1, error)) return false;
  if (length > 0) memcpy(records->bytes.items + records->bytes.count, bytes, length);
  records->bytes.count += length;
  return true;
}

/* Adds text until the piece has that many bytes, or there is no more. */
static bool fill(TableFile *file, Piece *piece, size_t wanted, Error *error) {
  TextStream *text = &file->text;
  Records *records = &piece->records;
  while (records->bytes.count < wanted) {
    if (file->offset == text->length) {
      if (text->invalid) return piece->end = PIECE_ENDS_TEXT, true;
      if (text->ended) return piece->end = PIECE_ENDS_FILE, true;
      file->offset = 0;
      if (!text_stream_next(text, error)) return false;
    }
    size_t left = text->length - file->offset, room = wanted - records->bytes.count,
           step = left < room ? left : room;
    if (!add_bytes(records, text->chunk + file->offset, step, error)) return false;
    file->offset += step;
  }
  return true;
}

/* Adds about that many bytes of whole records. Text is yet to be split. */
static bool extend(TableFile *file, Piece *piece, size_t size, Error *error) {
  Records *records = &piece->records;
  size_t from = records->bytes.count;
  if (file->kind != TABLE_DELIMITED) {
    bool ended = false;
    while (!ended && records->bytes.count < from + size)
      if (!converter_next(&file->converter, records, &ended, error)) return false;
    return piece->end = ended ? PIECE_ENDS_FILE : PIECE_GOES_ON, true;
  }
  if (!add_bytes(records, file->rest.items, file->rest.count, error)) return false;
  for (file->rest.count = 0;; size *= 2) {
    if (!fill(file, piece, from + size, error)) return false;
    if (piece->end != PIECE_GOES_ON) return true;
    const char *text = records->bytes.items + from;
    size_t length = records->bytes.count - from,
           cut = delimited_find_cut(text, length, file->layout.delimiter);
    if (cut > 0) {
      text_add_bytes(&file->rest, text + cut, length - cut);
      records->bytes.count = from + cut;
      return !file->rest.failed || text_finish(&file->rest, error) != NULL;
    }
    if (length >= MAX_RECORD_BYTES) return piece->end = PIECE_IS_TOO_LONG, true;
    if (size > MAX_RECORD_BYTES / 2) size = MAX_RECORD_BYTES / 2;
  }
}

static bool split(const TableFile *file, Piece *piece, size_t from, Error *error) {
  Splitting how = {file->layout.delimiter, .is_whole = piece->end == PIECE_ENDS_FILE};
  piece->is_split = true;
  return file->kind != TABLE_DELIMITED || piece->end == PIECE_IS_TOO_LONG ||
         delimited_split(&piece->records, from, how, &piece->quote, error);
}

static bool refuse_quote(const TableFile *file, size_t line, Error *error) {
  error_set(error, HANSA_DATA_ERROR,
            "'%s': line %zu opens a quote that does not close at the cell's end", file->path, line);
  return fail_hint(error, "close it, and write a quote within a quoted cell twice");
}

/* A bad quote puts all the piece's records in doubt. */
static bool check_quotes(const TableFile *file, const Piece *piece, Error *error) {
  return piece->quote != QUOTE_IS_BAD || refuse_quote(file, piece->records.line, error);
}

/* For when more records are wanted than the piece has. */
static bool check_end(const TableFile *file, const Piece *piece, Error *error) {
  size_t line = piece->records.line;
  if (piece->end == PIECE_ENDS_FILE && piece->quote == QUOTE_STAYS_OPEN)
    return refuse_quote(file, line, error);
  if (piece->end == PIECE_ENDS_TEXT) return refuse_encoding(file, line, error);
  if (piece->end != PIECE_IS_TOO_LONG) return true;
  error_set(error, HANSA_LIMIT_ERROR, "'%s': line %zu starts a row past the limit of %d MiB",
            file->path, line, MAX_RECORD_BYTES >> 20);
  return fail_hint(error, "look for a quote that is never closed");
}

/* Gives the first piece that many records or, past a chunk's worth of text, at least one. */
static bool extend_head(TableFile *file, size_t count, Error *error) {
  Piece *head = &file->head;
  Records *records = &head->records;
  while (head->end == PIECE_GOES_ON && records->places.count < count) {
    if (records->places.count == 0) records->bytes.count = 0;
    size_t from = records->bytes.count;
    if (from >= TEXT_CHUNK_BYTES) break;
    if (!extend(file, head, LEAST_PIECE_BYTES, error) || !split(file, head, from, error) ||
        !check_quotes(file, head, error))
      return false;
  }
  return records->places.count >= count || check_end(file, head, error);
}

bool table_file_cut(TableFile *file, Piece *piece, Error *error) {
  if (file->head.is_split) {
    records_destroy(&piece->records);
    *piece = file->head;
    file->head = (Piece){0};
    return true;
  }
  size_t size = file->column_count * PIECE_BYTES_A_COLUMN;
  size = size < LEAST_PIECE_BYTES ? LEAST_PIECE_BYTES : size;
  *piece = (Piece){.records = piece->records};
  records_clear(&piece->records, 0);
  return extend(file, piece, size < MOST_PIECE_BYTES ? size : MOST_PIECE_BYTES, error);
}

bool table_file_split(const TableFile *file, Piece *piece, Error *error) {
  return piece->is_split || split(file, piece, 0, error);
}

bool table_file_enter(TableFile *file, Piece *piece, Error *error) {
  Records *records = &piece->records;
  records->line += file->gap.line;
  if (!check_quotes(file, piece, error)) return false;
  for (size_t i = 0; i < records->places.count; i++)
    records->places.items[i].line += file->gap.line;
  records->open.line += file->gap.line;
  RecordPlace *first = records->places.count > 0 ? records->places.items : &records->open;
  first->blank_lines += file->gap.blank_lines;
  first->empty_records += file->gap.empty_records;
  file->gap = records->open;
  if (file->held.places.count == 0) return true;
  Record held = records_at(&file->held, --file->held.places.count);
  return records_prepend(records, &held, error);
}

/* ---- The header ---- */

static bool check_header(TableFile *file, Error *error) {
  const Records *records = &file->head.records;
  if (!extend_head(file, FIRST_ROW_SAMPLE + 1, error)) return false;
  if (!first_row_is_data(records)) return true;
  size_t line = records->places.items[0].line;
  error_set(error, HANSA_DATA_ERROR,
            "'%s' seems to have no header: line %zu holds values, not the names of columns",
            file->path, line);
  return fail_hint(error, "add --no-header, or --skip-lines N if the names are on line N + 1%s",
                   line == 2 ? ". If line 1 has no name for the first column, as R's write.table "
                               "leaves it, add one or use write.csv"
                             : "");
}

static bool read_names(TableFile *file, Arena *arena, Error *error) {
  Record first = records_at(&file->head.records, 0);
  file->column_count = first.count;
  file->names = arena_allocate(arena, first.count, sizeof *file->names, error);
  for (size_t i = 0; file->names != NULL && i < first.count; i++) {
    Spelling number = number_spell((double)i + 1);
    const char *name = file->has_header ? record_field(&first, i) : number.text;
    file->names[i] = arena_copy_text(arena, name, strlen(name), error);
    if (file->names[i] == NULL) return false;
  }
  file->head.next = file->has_header;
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
    return refuse_encoding(file, 1, error);
  Layout *layout = &file->layout;
  if (!layout_detect(request, known_name, text->chunk, text->length, text->ended, layout, error))
    return false;
  file->offset = layout_skip_lines(text->chunk, text->length, layout->skipped_lines);
  if (file->offset == text->length && !text->ended && !text->invalid)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': the lines to skip pass the limit of %d MiB",
                file->path, TEXT_CHUNK_BYTES >> 20);
  records_clear(&file->head.records, layout->skipped_lines + 1);
  return true;
}

bool table_file_open(TableFile *file, const DataRequest *request, const char *path,
                     const Value *piped, Known known, Arena *arena, Error *error) {
  const DataOptions *options = request->options;
  const Value *attached = attached_tensor(options->attachments, path);
  *file = (TableFile){.path = path, .layout = {',', 0, MARK_POINT}, .options = options};
  if (attached == NULL && !table_kind_of(path, piped, &file->kind, error)) return false;
  file->is_plain = attached != NULL;
  file->keeps_empty_rows = request_predicts(request) && !request->has_earlier_rules;
  file->has_header = !is_laid_out(file) || !options->no_header;
  if (!(file->kind == TABLE_DELIMITED
            ? start_text(file, request, piped != NULL ? piped : attached, known.name, error)
            : converter_start(&file->converter, request, path, piped, file->kind, known, error)) ||
      !extend_head(file, 2, error))
    return false;
  if (file->head.records.places.count == 0)
    return fail(error, HANSA_DATA_ERROR, "'%s' is empty", path);
  Record first = records_at(&file->head.records, 0);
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

/* ---- Rows ---- */

/* Every row is tested, and nearly all differ too soon to be worth a call. Case does not count. */
static inline bool start_alike(const char *first, const char *second) {
  return ((*first ^ *second) & ~0x20) == 0 &&
         (*first == '\0' || *second == '\0' || ((first[1] ^ second[1]) & ~0x20) == 0);
}

static bool repeats_header(const TableFile *file, const Record *record) {
  size_t last = file->column_count - 1;
  if (!file->has_header || last == 0 || !start_alike(record_field(record, 0), file->names[0]) ||
      !start_alike(record_field(record, last), file->names[last]))
    return false;
  for (size_t i = 0; i < file->column_count; i++)
    if (strcmp(record_field(record, i), file->names[i]) != 0) return false;
  return true;
}

static bool starts_with_total(const Record *record) {
  static const char *const words[] = {"total", "totals", "total:", "grand total", "sum"};
  const char *first = record_field(record, 0);
#pragma GCC unroll 5
  for (size_t i = 0; i < COUNT_OF(words); i++)
    if (start_alike(first, words[i]) && strcasecmp(first, words[i]) == 0) return true;
  return false;
}

static void report(const TableFile *file, Tally tally, const char *what) {
  if (tally.count > 0)
    data_warn(file->options, "'%s': %zu %s %s (first on line %zu)", file->path, tally.count,
              tally.count == 1 ? "line" : "lines", what, tally.first_line);
}

/* The tally for a record that is not data, or NULL. */
static Tally *find_fault(TableFile *file, const Record *record, bool is_last) {
  if (!is_laid_out(file)) return NULL;
  if (record->count == 1 && file->column_count > 2) return &file->notes;
  if (repeats_header(file, record)) return &file->repeated_headers;
  if (!starts_with_total(record)) return NULL;
  if (is_last && file->totals.count == 0 && file->column_count > 1) return &file->notes;
  tally_add(&file->totals, record->line);
  return NULL;
}

static bool refuse_lent_columns(const TableFile *file, Error *error) {
  return fail(error, HANSA_USAGE_ERROR,
              "the text of '%s' does not fit the columns that were lent with it", file->path);
}

static bool add_lent_columns(TableFile *file, Record *row, Error *error) {
  LentColumns *lent = &file->lent;
  if (lent->rows_given == lent->row_count || row->count != lent->field_count)
    return refuse_lent_columns(file, error);
  row->count = file->column_count;
  row->lent = lent;
  row->lent_row = lent->rows_given++;
  return true;
}

/* Gives a row of missing cells for one that was left out before the next record. A blank line is
 * such a row where there is one column. What follows the last row is mostly padding. */
static bool take_empty_row(const TableFile *file, Piece *piece, Record *row) {
  static const uint32_t start = 0;
  Records *records = &piece->records;
  bool is_end = piece->next == records->places.count, is_narrow = file->column_count == 1;
  RecordPlace *place = is_end ? &records->open : &records->places.items[piece->next];
  if (is_end && piece->end != PIECE_ENDS_FILE) return false;
  if (is_end && !is_narrow && !file->is_plain) return false;
  uint32_t *left = place->empty_records > 0 ? &place->empty_records
                   : is_narrow && !is_end   ? &place->blank_lines
                                            : NULL;
  if (left == NULL || *left == 0) return false;
  *row = (Record){"", &start, 1, place->line - (*left)--, .lent = NULL};
  return true;
}

/* Whether a total is the table's last line shows only in a later piece. */
static bool hold(TableFile *file, Record *row, Error *error) {
  records_clear(&file->held, 0);
  bool ok = records_prepend(&file->held, row, error);
  *row = (Record){0};
  return ok;
}

bool table_file_next(TableFile *file, Piece *piece, Record *row, Error *error) {
  for (size_t count = piece->records.places.count;;) {
    if (file->keeps_empty_rows && take_empty_row(file, piece, row)) return true;
    if (piece->next == count) return *row = (Record){0}, check_end(file, piece, error);
    *row = records_at(&piece->records, piece->next++);
    bool is_last = piece->next == count;
    if (is_last && piece->end == PIECE_GOES_ON && is_laid_out(file) && starts_with_total(row))
      return hold(file, row, error);
    Tally *fault = find_fault(file, row, is_last);
    if (fault == NULL) break;
    tally_add(fault, row->line);
  }
  if (file->lent.items != NULL) return add_lent_columns(file, row, error);
  if (row->count < file->column_count && *file->names[row->count] != '\0')
    tally_add(&file->short_rows, row->line);
  for (size_t i = file->column_count; i < row->count; i++) {
    if (*record_field(row, i) == '\0') continue;
    error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has %zu cells, but there are %zu columns",
              file->path, row->line, row->count, file->column_count);
    return fail_hint(error, "put quotes around a cell that holds the delimiter, or say how the "
                            "table is laid out with --delimiter and --skip-lines");
  }
  return true;
}

bool table_file_finish(TableFile *file, Error *error) {
  if (file->lent.items != NULL)
    return file->lent.rows_given == file->lent.row_count || refuse_lent_columns(file, error);
  report(file, file->notes, "left out as a note or a total");
  report(file, file->repeated_headers, "left out for repeating the header");
  report(file, file->short_rows, "with too few cells, the last being taken as missing");
  return true;
}

void table_file_close(TableFile *file) {
  converter_stop(&file->converter);
  text_stream_close(&file->text);
  memory_free(file->rest.items);
  records_destroy(&file->head.records);
  records_destroy(&file->held);
}
