/* libcsv takes a branch for each byte, a call for each field and a copy of both, and so is several
 * times slower than this. */
#include "data/records/delimited.h"

#include <string.h>

enum { BLOCK_BYTES = 64 };

static bool ends_line(char byte) { return byte == '\n' || byte == '\r'; }
static bool ends_field(char byte, char delimiter) { return byte == delimiter || ends_line(byte); }
static bool is_blank(char byte, char delimiter) {
  return (byte == ' ' || byte == '\t') && byte != delimiter;
}

static size_t skip_blanks(const char *text, size_t at, size_t length, char delimiter) {
  while (at < length && is_blank(text[at], delimiter)) at++;
  return at;
}

/* ---- Splitting ---- */

/* Goes from stop to stop. A stop is a delimiter, a quote, a CR or an LF. */
typedef struct {
  char *text; /* with a block of zeros after it */
  size_t length, block;
  uint64_t stops; /* a bit for each of the block's that is yet to come */
  char delimiter;
} Scanner;

/* The compiler's own vectors, which suit any processor. The product gathers a bit from each of
 * eight bytes. */
static inline uint64_t find_stops(const char *block, char delimiter) {
  typedef char Bytes __attribute__((vector_size(16)));
  typedef uint64_t Words __attribute__((vector_size(16)));
  uint64_t stops = 0;
#pragma GCC unroll 4
  for (int i = 0; i < BLOCK_BYTES; i += 16) {
    Bytes bytes;
    memcpy(&bytes, block + i, sizeof bytes);
    Words found =
        (Words)((bytes == delimiter) | (bytes == '"') | (bytes == '\n') | (bytes == '\r')) &
        UINT64_C(0x0101010101010101);
    stops |= (found[0] * UINT64_C(0x0102040810204080) >> 56) << i |
             (found[1] * UINT64_C(0x0102040810204080) >> 56) << (i + 8);
  }
  return stops;
}
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "find_stops reads bytes as words");

/* The text's length if there is none. */
static inline size_t next_stop(Scanner *scanner) {
  while (scanner->stops == 0) {
    if ((scanner->block += BLOCK_BYTES) >= scanner->length) return scanner->length;
    scanner->stops = find_stops(scanner->text + scanner->block, scanner->delimiter);
  }
  size_t at = scanner->block + (size_t)__builtin_ctzll(scanner->stops);
  scanner->stops &= scanner->stops - 1;
  return at;
}

typedef struct {
  size_t start, end; /* of its text */
  size_t stop;       /* that ends it, or the text's length if none does */
} FieldPlace;

/* Starts with the field's stop at its opening quote. Drops the first of two quotes, and makes each
 * line's end an LF. */
static inline QuoteEnd take_quoted(Scanner *scanner, bool is_lenient, FieldPlace *field,
                                   size_t *line) {
  char *text = scanner->text;
  size_t unmoved = field->start = field->end = field->stop + 1, lines = 0, at;
  for (bool closes = false; !closes;) {
    if ((at = next_stop(scanner)) == scanner->length) break;
    bool is_dropped =
        (text[at] == '"' && text[at + 1] == '"') || (text[at] == '\r' && text[at + 1] == '\n');
    if (text[at] == '"' && is_dropped) {
      next_stop(scanner);
    } else if (text[at] == '"') {
      size_t after = skip_blanks(text, at + 1, scanner->length, scanner->delimiter);
      closes = after == scanner->length || ends_field(text[after], scanner->delimiter);
      if (!closes && !is_lenient) return QUOTE_IS_BAD;
    } else if (!is_dropped && ends_line(text[at])) {
      text[at] = '\n';
      lines++;
    }
    if (!is_dropped && !closes) continue;
    if (field->end < unmoved) memmove(text + field->end, text + unmoved, at - unmoved);
    field->end += at - unmoved;
    unmoved = at + 1;
  }
  if (at == scanner->length) return QUOTE_STAYS_OPEN;
  if ((field->stop = next_stop(scanner)) < scanner->length) *line += lines;
  return QUOTE_CLOSES;
}

/* For a field whose first stop is a quote. */
static inline QuoteEnd take_quotes(Scanner *scanner, bool is_lenient, FieldPlace *field,
                                   size_t *line) {
  if (skip_blanks(scanner->text, field->start, field->stop, scanner->delimiter) == field->stop)
    return take_quoted(scanner, is_lenient, field, line);
  while (scanner->text[field->stop] == '"') field->end = field->stop = next_stop(scanner);
  return QUOTE_CLOSES;
}

static bool end_record(Records *records, bool has_text, bool is_blank_line, Error *error) {
  RecordPlace place = records->open, next = {.line = ++records->line};
  place.field_count = (uint32_t)records->starts.count - place.first_field;
  if (!has_text) {
    next.blank_lines = place.blank_lines + is_blank_line;
    next.empty_records = place.empty_records + !is_blank_line;
    records->starts.count = place.first_field;
  }
  next.first_field = (uint32_t)records->starts.count;
  records->open = next;
  return !has_text || list_push(&records->places, place, error);
}

static bool split(Records *records, size_t from, Splitting how, QuoteEnd *last, Error *error) {
  char *text = records->bytes.items;
  Scanner scanner = {text, records->bytes.count, from - BLOCK_BYTES, 0, how.delimiter};
  size_t line_start = from, filled = 0;
  for (size_t start = from;;) {
    FieldPlace field = {.start = start};
    field.end = field.stop = next_stop(&scanner);
    if (text[field.stop] == '"' &&
        (*last = take_quotes(&scanner, how.is_lenient, &field, &records->line)) != QUOTE_CLOSES) {
      if (*last == QUOTE_IS_BAD || !how.is_whole || !how.is_lenient) return true;
      /* The cell takes the rest, up to the line end that closes all whole text. */
      field.end = field.stop = scanner.length - 1;
      field.start -= field.start > field.end;
    }
    if (field.stop == scanner.length) return true;
    char stop = text[field.stop];
    if (field.start < field.end &&
        (may_be_padding(text[field.start]) || may_be_padding(text[field.end - 1]))) {
      String kept = field_trim((String){text + field.start, field.end - field.start});
      field.start = (size_t)(kept.bytes - text);
      field.end = field.start + kept.length;
    }
    text[field.end] = '\0';
    filled |= field.end - field.start;
    if (!list_push(&records->starts, (uint32_t)field.start, error)) return false;
    start = field.stop + 1;
    if (!ends_line(stop)) continue;
    bool is_blank_line =
        filled == 0 && skip_blanks(text, line_start, field.stop, how.delimiter) == field.stop;
    if (!end_record(records, filled != 0, is_blank_line, error)) return false;
    if (stop == '\r' && text[start] == '\n') start = next_stop(&scanner) + 1;
    line_start = start;
    filled = 0;
  }
}

bool delimited_split(Records *records, size_t from, Splitting how, QuoteEnd *last, Error *error) {
  size_t length = records->bytes.count;
  if (!list_reserve(&records->bytes, length + 1 + BLOCK_BYTES, error)) return false;
  char *text = records->bytes.items;
  /* A zero byte would end its cell early. Programs pad with them, as with spaces. */
  for (char *zero = text + from; (zero = memchr(zero, 0, (size_t)(text + length - zero))) != NULL;)
    *zero = ' ';
  memset(text + length, 0, 1 + BLOCK_BYTES);
  if (how.is_whole && length > from && !ends_line(text[length - 1]))
    text[records->bytes.count++] = '\n';
  *last = QUOTE_CLOSES;
  return split(records, from, how, last, error);
}

/* ---- Cutting ---- */

typedef struct {
  size_t cut; /* past the last line's end outside quotes, or 0 */
  size_t bad; /* where a quote is first misplaced, or SIZE_MAX */
} Walk;

/* A CR at the end of the text may have an LF to come. */
static size_t find_line_end(const char *text, size_t from, size_t to, size_t length) {
  const char *end = memrchr(text + from, '\n', to - from);
  if (end == NULL && to > from) end = memrchr(text + from, '\r', to - from - (to == length));
  return end != NULL ? (size_t)(end - text) + 1 : 0;
}

static bool starts_field(const char *text, size_t at, char delimiter) {
  while (at > 0 && is_blank(text[at - 1], delimiter)) at--;
  return at == 0 || ends_field(text[at - 1], delimiter);
}

/* From quote to quote, by the rules of `split`. */
static Walk walk(const char *text, size_t at, size_t length, char delimiter, bool is_quoted) {
  for (Walk found = {0, SIZE_MAX};;) {
    const char *next = memchr(text + at, '"', length - at);
    size_t quote = next != NULL ? (size_t)(next - text) : length,
           cut = is_quoted ? 0 : find_line_end(text, at, quote, length);
    if (cut > 0) found.cut = cut;
    if ((at = quote + 1) >= length) return found;
    if (!is_quoted) {
      is_quoted = starts_field(text, quote, delimiter);
    } else if (text[at] == '"') {
      at++;
    } else {
      if ((at = skip_blanks(text, at, length, delimiter)) == length) return found;
      if (!ends_field(text[at], delimiter)) return (Walk){found.cut, at};
      is_quoted = false;
    }
  }
}

/* Only one thread cuts at a time, so it first tries the last few lines alone. A line starts either
 * outside quotes or within them, and usually the two agree, or one leads to a bad quote. */
size_t delimited_find_cut(const char *text, size_t length, char delimiter) {
  enum { TAIL_BYTES = 1024 };
  const char *quote = memrchr(text, '"', length);
  if (quote != NULL && quote - text > TAIL_BYTES) {
    size_t tail = find_line_end(text, 0, (size_t)(quote - text) - TAIL_BYTES, length);
    Walk outside = walk(text, tail, length, delimiter, false),
         inside = walk(text, tail, length, delimiter, true);
    size_t cut = outside.cut > inside.cut ? outside.cut : inside.cut;
    if (cut > 0 && (outside.cut == cut || outside.bad < cut) &&
        (inside.cut == cut || inside.bad < cut))
      return cut;
  }
  Walk whole = walk(text, 0, length, delimiter, false);
  return whole.bad != SIZE_MAX ? length : whole.cut;
}
