#include "data/table/layout.h"

#include <string.h>
#include <strings.h>

#include "data/records/delimited.h"

enum { FIRST_SAMPLE_BYTES = 16 * 1024 };

size_t layout_skip_lines(const char *text, size_t length, size_t count) {
  size_t at = 0;
  for (; at < length && count > 0; at++)
    count -= text[at] == '\n' || (text[at] == '\r' && (at + 1 == length || text[at + 1] != '\n'));
  return at;
}

/* The records are to be destroyed, also on failure. */
static bool take_sample(const char *text, size_t length, bool whole, char delimiter,
                        Records *sample, Error *error) {
  *sample = (Records){0};
  for (size_t size = FIRST_SAMPLE_BYTES;; size *= 4) {
    bool is_all = size >= length;
    /* A record that is longer than all the text is judged by its start. */
    Splitting how = {delimiter, true, is_all && (whole || size / 4 >= length)};
    size_t taken = is_all ? length : size;
    records_clear(sample, 1);
    if (!list_reserve(&sample->bytes, taken + 1, error)) return false;
    memcpy(sample->bytes.items, text, sample->bytes.count = taken);
    if (!delimited_split(sample, 0, how, &(QuoteEnd){0}, error)) return false;
    if (how.is_whole || sample->places.count >= (is_all ? 1 : LAYOUT_SAMPLE)) break;
  }
  if (sample->places.count > LAYOUT_SAMPLE) sample->places.count = LAYOUT_SAMPLE;
  return true;
}

/* The commonest number of fields, and the share of the records that have it. */
static size_t usual_width(const Records *sample, double *share) {
  const RecordPlace *places = sample->places.items;
  size_t width = 0, most = 0;
  for (size_t i = 0; i < sample->places.count; i++) {
    size_t alike = 0;
    for (size_t j = i; j < sample->places.count; j++)
      alike += places[j].field_count == places[i].field_count;
    if (alike < most || (alike == most && places[i].field_count < width)) continue;
    most = alike;
    width = places[i].field_count;
  }
  *share = most > 0 ? (double)most / (double)sample->places.count : 0;
  return width;
}

static bool splits_first_record(const Records *sample) {
  return sample->places.count > 0 && sample->places.items[0].field_count > 1;
}

/* The one that splits the first record, and else the most records alike. Commas come last, as
   they also stand inside numbers. */
static bool choose_delimiter(const char *text, size_t length, bool whole, char *chosen,
                             Error *error) {
  double best = 0;
  *chosen = ',';
  for (const char *delimiter = "\t;|,"; *delimiter != '\0'; delimiter++) {
    Records sample;
    double share = 0;
    bool ok = take_sample(text, length, whole, *delimiter, &sample, error);
    if (ok && usual_width(&sample, &share) < 2) share = 0;
    double score = share > 0 ? share + splits_first_record(&sample) / 2.0 : 0;
    records_destroy(&sample);
    if (!ok) return false;
    if (score <= best) continue;
    best = score;
    *chosen = *delimiter;
  }
  return true;
}

static size_t count_filled(const Record *record) {
  size_t filled = 0;
  for (size_t i = 0; i < record->count; i++) filled += *record_field(record, i) != '\0';
  return filled;
}

static bool holds_name(const Record *record, const char *name) {
  for (size_t i = 0; name != NULL && i < record->count; i++)
    if (strcasecmp(record_field(record, i), name) == 0) return true;
  return false;
}

/* The first record that fills each column that is often filled, except perhaps the first column. A
   remark beside the table, in a column with no name, does not make its row a better header. */
static size_t find_first_covering(const Records *sample, size_t width) {
  size_t count = sample->places.count, often_filled = 0;
  bool lacks[LAYOUT_SAMPLE] = {0};
  for (size_t column = 1; column < width; column++) {
    bool is_empty[LAYOUT_SAMPLE];
    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
      Record record = records_at(sample, i);
      is_empty[i] = *record_field(&record, column) == '\0';
      filled += !is_empty[i];
    }
    if (filled < 2 || 10 * filled <= count) continue;
    often_filled++;
    for (size_t i = 0; i < count; i++) lacks[i] |= is_empty[i];
  }
  size_t first = 0;
  while (first < count && (often_filled == 0 || lacks[first])) first++;
  return first;
}

/* Titles and notes have fewer cells than the table. A header has all, except perhaps the first,
   which pandas and R leave without a name. */
size_t layout_find_header(const Records *sample, const char *known_name) {
  double share;
  size_t width = usual_width(sample, &share), fullest = 0, line = 1;
  size_t covering = find_first_covering(sample, width);
  for (size_t i = 0; i < sample->places.count; i++) {
    Record record = records_at(sample, i);
    if (record.count == width && count_filled(&record) > fullest) fullest = count_filled(&record);
  }
  for (size_t i = 0, best = 0; i < sample->places.count; i++) {
    Record record = records_at(sample, i);
    size_t filled = count_filled(&record);
    size_t score = filled + (*record_field(&record, 0) == '\0') >= fullest ||
                   (i == covering && 2 * filled > fullest);
    if (2 * filled > fullest && holds_name(&record, known_name)) score += 2;
    if (score <= best) continue;
    best = score;
    line = record.line;
  }
  return line;
}

static DecimalMark commonest_mark(const Records *sample, size_t first_line) {
  size_t seen[MARK_COUNT] = {0};
  for (size_t i = 0; i < sample->places.count; i++) {
    Record record = records_at(sample, i);
    for (size_t field = 0; record.line >= first_line && field < record.count; field++) {
      double number;
      DecimalMark mark;
      if (number_parse_formatted(record_field(&record, field), &number, &mark)) seen[mark]++;
    }
  }
  if (seen[MARK_POINT] == seen[MARK_COMMA]) return MARK_NONE;
  return seen[MARK_POINT] > seen[MARK_COMMA] ? MARK_POINT : MARK_COMMA;
}

bool layout_detect(const DataRequest *request, const char *known_name, const char *text,
                   size_t length, bool whole, Layout *layout, Error *error) {
  const DataOptions *options = request->options;
  *layout = (Layout){request->delimiter, options->skip_lines, MARK_NONE};
  /* Excel's way of naming the delimiter. */
  if (!options->has_skip_lines && length > 5 && strncasecmp(text, "sep=", 4) == 0) {
    layout->skipped_lines = 1;
    if (layout->delimiter == '\0') layout->delimiter = text[4];
  }
  size_t start = layout_skip_lines(text, length, layout->skipped_lines);
  if (layout->delimiter == '\0' &&
      !choose_delimiter(text + start, length - start, whole, &layout->delimiter, error))
    return false;
  Records sample;
  bool ok = take_sample(text + start, length - start, whole, layout->delimiter, &sample, error);
  if (ok) {
    bool searches = !options->has_skip_lines && !options->no_header;
    size_t line = searches ? layout_find_header(&sample, known_name) : 1;
    layout->skipped_lines += line - 1;
    layout->mark = commonest_mark(&sample, line);
  }
  records_destroy(&sample);
  return ok;
}
