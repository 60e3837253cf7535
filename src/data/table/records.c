#include "data/table/records.h"

#include <string.h>

enum { FIELD_GROWTH_BYTES = 64 * 1024 };

/* The length of the padding character at `at`, or 0. */
static size_t padding_at(const char *at, size_t room) {
  if (room >= 1 && (*at == ' ' || *at == '\0' || (*at >= '\t' && *at <= '\r'))) return 1;
  return room >= 2 && memcmp(at, "\u00a0", 2) == 0 ? 2 : 0;
}

static bool may_be_padding(char byte) { return (signed char)byte <= ' '; }

static const char *trim(const char *text, size_t *length) {
  const char *end = text + *length;
  for (size_t step; (step = padding_at(text, (size_t)(end - text))) > 0;) text += step;
  while (end > text) {
    size_t step = padding_at(end - 1, 1);
    if (step == 0 && end - text >= 2 && padding_at(end - 2, 2) == 2) step = 2;
    if (step == 0) break;
    end -= step;
  }
  *length = (size_t)(end - text);
  return text;
}

/* Rewrites the line ends within a field as LF, and counts them. */
static size_t unify_line_ends(char *field, size_t length, size_t *line) {
  size_t kept = 0;
  for (size_t i = 0; i < length; i++) {
    if (field[i] == '\r' && i + 1 < length && field[i + 1] == '\n') continue;
    field[kept] = (char)(field[i] == '\r' ? '\n' : field[i]);
    *line += field[kept++] == '\n';
  }
  return kept;
}

static void on_field(void *field, size_t length, void *context) {
  Records *records = context;
  if (records->may_span_lines) length = unify_line_ends(field, length, &records->line);
  const char *text = field;
  if (length > 0 && (may_be_padding(text[0]) || may_be_padding(text[length - 1])))
    text = trim(text, &length);
  size_t start = records->bytes.count, end = start + length + 1;
  if (end > records->bytes.capacity || records->starts.count == records->starts.capacity)
    records->ok &= list_reserve(&records->bytes, end, records->error) &&
                   list_reserve(&records->starts, records->starts.count + 1, records->error);
  if (!records->ok) return;
  if (length > 0) memcpy(records->bytes.items + start, text, length);
  records->bytes.items[end - 1] = '\0';
  records->bytes.count = end;
  records->starts.items[records->starts.count++] = (uint32_t)start;
  records->open_has_text |= length > 0;
}

static void on_line_end(int byte, void *context) {
  Records *records = context;
  RecordPlace *open = &records->open;
  open->field_count = records->starts.count - open->first_field;
  bool is_new_line = !(byte == '\n' && records->after_return && open->field_count == 0);
  records->line += is_new_line;
  RecordPlace next = {.line = records->line};
  records->after_return = byte == '\r';
  if (records->open_has_text) {
    records->ok &= list_push(&records->places, *open, records->error);
  } else {
    next.blank_lines = open->blank_lines + (is_new_line && open->field_count == 0);
    next.empty_records = open->empty_records + (open->field_count > 0);
    if (open->field_count > 0) records->bytes.count = records->starts.items[open->first_field];
    records->starts.count = open->first_field;
  }
  records->open_has_text = false;
  next.first_field = records->starts.count;
  *open = next;
}

void records_start(Records *records, char delimiter, size_t line, bool strict) {
  *records = (Records){.open.line = line, .line = line, .ok = true};
  csv_init(&records->parser, CSV_REPALL_NL | (strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
  csv_set_delim(&records->parser, (unsigned char)delimiter);
  csv_set_blk_size(&records->parser, FIELD_GROWTH_BYTES);
}

static bool refuse_quote(const Records *records, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "line %zu opens a quote that does not close at the cell's end",
            records->line);
  return fail_hint(error, "close it, and write a quote within a quoted cell twice");
}

/* A quote in the middle of an unquoted cell, as in 5" nail, can only be text. */
static size_t take_quote_as_text(Records *records) {
  int options = csv_get_opts(&records->parser);
  csv_set_opts(&records->parser, CSV_REPALL_NL);
  csv_parse(&records->parser, "\"", 1, on_field, on_line_end, records);
  csv_set_opts(&records->parser, (unsigned char)options);
  return 1;
}

static bool parse(Records *records, const char *text, size_t length, Error *error) {
  struct csv_parser *parser = &records->parser;
  for (size_t done = 0;; done += take_quote_as_text(records)) {
    done += csv_parse(parser, text + done, length - done, on_field, on_line_end, records);
    if (done == length) return records->ok;
    if (csv_error(parser) != CSV_EPARSE)
      return fail(error, HANSA_NO_MEMORY, "line %zu does not fit in memory", records->line);
    if (parser->quoted) return refuse_quote(records, error);
  }
}

/* Takes a whole line, if it has no padding and nothing beyond ASCII, as lines of numbers do not.
 * With no branch for each byte or call for each field, this is seven times as fast as libcsv. */
static bool split_bare_line(Records *records, const char *line, size_t length) {
  records->ok &= list_reserve(&records->bytes, records->bytes.count + length + 1, records->error) &&
                 list_reserve(&records->starts, records->starts.count + length + 2, records->error);
  if (length == 0 || !records->ok) return false;
  uint32_t first = (uint32_t)records->bytes.count,
           *starts = records->starts.items + records->starts.count;
  char *bytes = records->bytes.items + first, delimiter = (char)csv_get_delim(&records->parser);
  size_t count = 1, odd = 0;
  starts[0] = first;
  for (size_t i = 0; i < length; i++) {
    char byte = line[i];
    size_t ends_field = byte == delimiter;
    bytes[i] = (char)(byte & (char)(ends_field - 1));
    starts[count] = first + (uint32_t)i + 1;
    count += ends_field;
    odd += may_be_padding(byte);
  }
  if (odd > (may_be_padding(delimiter) ? count - 1 : 0)) return false;
  bytes[length] = '\0';
  records->bytes.count += length + 1;
  records->starts.count += count;
  records->open_has_text = length >= count;
  on_line_end('\n', records);
  return true;
}

/* The text has no quote, and starts within none, so each LF ends a row. */
static bool parse_lines(Records *records, const char *text, size_t length, Error *error) {
  const char *end = text + length;
  for (const char *line = text, *stop; line < end; line = stop + 1) {
    if ((stop = memchr(line, '\n', (size_t)(end - line))) == NULL)
      return parse(records, line, (size_t)(end - line), error);
    size_t size = (size_t)(stop - line);
    if (line > text && split_bare_line(records, line, size - (size > 0 && stop[-1] == '\r')))
      continue;
    /* The lines of one table are alike, so the next would be tried in vain. */
    if (line > text) return parse(records, line, (size_t)(end - line), error);
    if (!parse(records, line, size + 1, error)) return false;
  }
  return records->ok;
}

bool records_feed(Records *records, const char *text, size_t length, Error *error) {
  struct csv_parser *parser = &records->parser;
  records->error = error;
  records->may_span_lines = parser->quoted || memchr(text, '"', length) != NULL;
  if (!(records->may_span_lines ? parse : parse_lines)(records, text, length, error)) return false;
  size_t first = records->open.first_field, held = records->bytes.count;
  held -= first < records->starts.count ? records->starts.items[first] : held;
  if (held + csv_get_buffer_size(parser) <= MAX_RECORD_BYTES) return true;
  error_set(error, HANSA_LIMIT_ERROR, "line %zu starts a row past the limit of %d MiB",
            records->open.line, MAX_RECORD_BYTES >> 20);
  return fail_hint(error, "look for a quote that is never closed");
}

bool records_finish(Records *records, Error *error) {
  records->error = error;
  if (csv_fini(&records->parser, on_field, on_line_end, records) != 0)
    return refuse_quote(records, error);
  return records->ok;
}

bool records_add(Records *records, char *fields, size_t length, size_t line, Error *error) {
  RecordPlace place = {.first_field = records->starts.count, .line = line};
  records->error = error;
  records->ok = true;
  records->may_span_lines = memchr(fields, '\r', length) != NULL;
  for (size_t at = 0, size; at < length; at += size + 1, place.field_count++)
    on_field(fields + at, size = strlen(fields + at), records);
  return records->ok && list_push(&records->places, place, error);
}

Record records_at(const Records *records, size_t index) {
  RecordPlace place = records->places.items[index];
  return (Record){records->bytes.items, records->starts.items + place.first_field,
                  place.field_count, place.line, NULL};
}

void records_forget(Records *records, size_t count) {
  if (count == 0) return;
  RecordPlace *places = records->places.items;
  uint32_t *starts = records->starts.items;
  size_t fields = places[count - 1].first_field + places[count - 1].field_count;
  size_t bytes = fields < records->starts.count ? starts[fields] : records->bytes.count;
  records->bytes.count -= bytes;
  records->starts.count -= fields;
  records->places.count -= count;
  records->open.first_field -= fields;
  memmove(records->bytes.items, records->bytes.items + bytes, records->bytes.count);
  for (size_t i = 0; i < records->starts.count; i++)
    starts[i] = starts[fields + i] - (uint32_t)bytes;
  for (size_t i = 0; i < records->places.count; i++) {
    places[i] = places[count + i];
    places[i].first_field -= fields;
  }
}

void records_destroy(Records *records) {
  csv_free(&records->parser);
  memory_free(records->bytes.items);
  memory_free(records->starts.items);
  memory_free(records->places.items);
}
