#include "data/table/cell_reader.h"

#include <math.h>
#include <string.h>

#include "data/cells/unicode.h"

bool cell_sight(const CellReader *reader, const ColumnReader *column, const char *text,
                Sighting *sighting, Error *error) {
  if (sighting->text != NULL) return true;
  *sighting = (Sighting){reader->file->path,
                         arena_copy_text(column->spellings.texts.arena, text, strlen(text), error),
                         reader->line};
  return sighting->text != NULL;
}

static Sighting here(const CellReader *reader, const char *text) {
  return (Sighting){reader->file->path, text, reader->line};
}

/* ---- Decimal marks ---- */

static DecimalMark other_mark(DecimalMark mark) {
  return mark == MARK_POINT ? MARK_COMMA : MARK_POINT;
}

static bool add_mark_fault(CellReader *reader, ColumnReader *column, Sighting cell,
                           const char *fault, Error *error) {
  if (column->numbers.has_mark_fault) return true;
  column->numbers.has_mark_fault = true;
  return faults_add(reader->faults, cell, column->name, error, "%s", fault) &&
         faults_add_advice(
             reader->faults,
             "say which mark comes before decimals, with --decimal point or --decimal comma",
             error);
}

static const char ambiguous_mark[] = "whose mark may be for decimals or thousands";

/* The mark that a flag or a column's type gives, or MARK_NONE. */
static DecimalMark stated_mark(const CellReader *reader, const ColumnReader *column) {
  return column->stated == STATED_NUMBERS ? MARK_POINT : reader->request->decimal;
}

/* The mark that the column's other cells show, or else the file's; MARK_NONE if none tells. */
static DecimalMark shown_mark(const CellReader *reader, const Marks *marks) {
  if (!marks->shown[MARK_POINT] && !marks->shown[MARK_COMMA]) return reader->file->layout.mark;
  if (marks->shown[MARK_POINT] == marks->shown[MARK_COMMA]) return MARK_NONE;
  return marks->shown[MARK_POINT] ? MARK_POINT : MARK_COMMA;
}

/* For a cell such as 1,234 that nothing else explains. Programs write 1.234 between commas, and
 * those who count in dollars or pounds write $1,234. */
static DecimalMark usual_mark(const CellReader *reader, const char *text, DecimalMark own) {
  bool has_semicolons = reader->file->layout.delimiter == ';';
  if (own == MARK_POINT) return has_semicolons ? MARK_NONE : MARK_POINT;
  if (reader->request->has_earlier_rules && has_semicolons) return MARK_COMMA;
  const char *unit = number_unit(text);
  return unit != NULL && (*unit == '$' || strcmp(unit, "\u00a3") == 0) ? MARK_POINT : MARK_NONE;
}

static bool read_ambiguous(CellReader *reader, ColumnReader *column, DecimalMark own,
                           Content *content, Error *error) {
  Marks *marks = &column->marks;
  const char *text = content->text;
  DecimalMark stated = stated_mark(reader, column),
              mark = stated != MARK_NONE ? stated : shown_mark(reader, marks);
  if (mark == MARK_NONE && !marks->shown[MARK_POINT]) mark = usual_mark(reader, text, own);
  if ((marks->assumed = mark) == MARK_NONE)
    return add_mark_fault(reader, column, here(reader, text), ambiguous_mark, error);
  if (mark != own) content->number = rint(content->number * 1e5) / 100;
  return mark != own || stated != MARK_NONE ||
         cell_sight(reader, column, text,
                    text[strlen(text) - 1] == '0' ? &marks->round : &marks->decimal, error);
}

static bool read_marked(CellReader *reader, ColumnReader *column, DecimalMark mark,
                        Content *content, Error *error) {
  Marks *marks = &column->marks;
  if (mark == MARK_NONE) {
    if (fabs(content->number) > marks->largest_bare) marks->largest_bare = fabs(content->number);
    return true;
  }
  if (mark == MARK_PERHAPS_POINT || mark == MARK_PERHAPS_COMMA)
    return read_ambiguous(reader, column, mark == MARK_PERHAPS_POINT ? MARK_POINT : MARK_COMMA,
                          content, error);
  marks->shown[mark] = true;
  if (stated_mark(reader, column) == other_mark(mark)) content->holds = HOLDS_WORD;
  return content->holds == HOLDS_WORD || marks->assumed != other_mark(mark) ||
         add_mark_fault(reader, column, here(reader, content->text),
                        "after numbers that were read with the other decimal mark", error);
}

/* Whatever wrote 1.200 for a decimal would have written 950.000, and not 950. Nor can other
 * columns, which may hold lists or codes, vouch for a mark that is unusual with the file's
 * delimiter. */
static const Sighting *find_doubtful(const Marks *marks, char delimiter) {
  enum { NEAR_A_THOUSAND = 100 };
  bool is_usual = marks->assumed == (delimiter == ';' ? MARK_COMMA : MARK_POINT),
       is_shown = marks->shown[marks->assumed];
  if (marks->largest_bare == 0) return NULL;
  if (marks->round.text != NULL && (is_usual ? !is_shown && marks->largest_bare >= NEAR_A_THOUSAND
                                             : !is_shown || marks->largest_bare >= NEAR_A_THOUSAND))
    return &marks->round;
  return !is_usual && !is_shown && marks->decimal.text != NULL &&
                 marks->largest_bare >= NEAR_A_THOUSAND
             ? &marks->decimal
             : NULL;
}

bool cell_end_file(CellReader *reader, ColumnReader *column, Error *error) {
  Marks marks = column->marks;
  column->marks = (Marks){0};
  memo_destroy(&column->shortcuts.memo);
  column->shortcuts = (Shortcuts){0};
  const Sighting *doubtful = find_doubtful(&marks, reader->file->layout.delimiter);
  return doubtful == NULL || reader->request->has_earlier_rules ||
         add_mark_fault(reader, column, *doubtful, ambiguous_mark, error);
}

/* ---- Units ---- */

static bool check_unit(CellReader *reader, ColumnReader *column, const char *unit,
                       const Content *content, Error *error) {
  NumbersMet *met = &column->numbers;
  if (unit == NULL && (met->plain.text != NULL || content->number == 0)) return true;
  if (!cell_sight(reader, column, content->text, unit != NULL ? &met->unit : &met->plain, error))
    return false;
  if (met->unit.text == NULL) return true;
  const char *first = number_unit(met->unit.text);
  const Sighting *other = units_clash(first, unit != NULL ? unit : "")        ? &met->unit
                          : met->plain.text != NULL && units_clash(first, "") ? &met->plain
                                                                              : NULL;
  if (other == NULL || met->has_unit_fault || reader->request->has_earlier_rules) return true;
  met->has_unit_fault = true;
  return faults_add(reader->faults, here(reader, content->text), column->name, error,
                    "which is in another unit than '%.100s' on line %zu", other->text,
                    other->line) &&
         faults_add_advice(reader->faults, "keep to one unit's rows with --where", error);
}

static bool check_known_unit(CellReader *reader, ColumnReader *column, const char *unit,
                             const Content *content, Error *error) {
  const char *known = column->unit;
  bool fits =
      unit != NULL ? !units_clash(known, unit) : content->number == 0 || !units_clash(known, "");
  if (fits || column->numbers.has_unit_fault || reader->request->has_earlier_rules) return true;
  column->numbers.has_unit_fault = true;
  return faults_add(reader->faults, here(reader, content->text), column->name, error,
                    "but %s has %s%s",
                    column->unit_owner != NULL ? column->unit_owner : "the model",
                    *known != '\0' ? "that in " : "no percent sign", known) &&
         (column->unit_owner == NULL ||
          faults_add_advice(reader->faults, "write the test's number as the cells are written",
                            error));
}

static bool is_measure(const char *unit) {
  return unit != NULL && (strpbrk(unit, "abcdefghijklmnopqrstuvwxyzCFILU") != NULL);
}

/* ---- Each kind of cell. These leave the content as a word if it is not of their kind. ---- */

static bool add_code(CellReader *reader, ColumnReader *column, const char *text, Error *error) {
  column->evidence.codes++;
  return cell_sight(reader, column, text, &column->evidence.code, error);
}

/* A program that holds -999 as a float writes -999.0. */
static bool is_missing_number(const CellReader *reader, double number) {
  Names markers = reader->request->options->missing_markers;
  double marker;
  for (size_t i = 0; !reader->request->has_earlier_rules && i < markers.count; i++)
    if (number_parse(markers.items[i], &marker, &(DecimalMark){0}) && marker == number &&
        !numeral_is_code(markers.items[i]))
      return true;
  return false;
}

static bool read_number(CellReader *reader, ColumnReader *column, Content *content, Error *error) {
  const char *text = content->text, *unit = NULL;
  DecimalMark mark;
  if (!number_parse(text, &content->number, &mark)) {
    if (!number_parse_formatted(text, &content->number, &mark)) return true;
    unit = number_unit(text);
  }
  if (is_missing_number(reader, content->number)) return content->holds = HOLDS_NOTHING, true;
  content->holds = HOLDS_NUMBER;
  if (!read_marked(reader, column, mark, content, error)) return false;
  if (content->holds != HOLDS_NUMBER) return true;
  Evidence *evidence = &column->evidence;
  evidence->numerals++;
  evidence->has_measures |= is_measure(unit);
  bool is_twin = evidence_note_numeral(evidence, text, content->number, reader->file->path);
  return (column->unit == NULL || check_known_unit(reader, column, unit, content, error)) &&
         check_unit(reader, column, unit, content, error) &&
         (!is_twin || unit != NULL || cell_sight(reader, column, text, &evidence->twin, error)) &&
         (!numeral_is_code(text) || add_code(reader, column, text, error));
}

static bool read_date(CellReader *reader, ColumnReader *column, Content *content, Error *error) {
  Date date;
  if (!date_parse(content->text, column->convention.order, &date)) return true;
  content->holds = HOLDS_DATE;
  content->number = date.days;
  column->evidence.dates++;
  return (date.shown == ORDER_UNKNOWN && !date.is_ambiguous) ||
         cell_sight(reader, column, content->text, &column->evidence.orders[date.shown], error);
}

/* A numeral keeps its digits. Only a decimal comma, and the .0 that programs add to whole numbers,
 * are no part of its name. */
static const char *name_numeral(CellReader *reader, ColumnReader *column, const char *text,
                                Error *error) {
  DecimalMark mark = stated_mark(reader, column);
  if (mark == MARK_NONE) mark = reader->file->layout.mark;
  Text *plain = &reader->plain;
  plain->count = 0;
  text_add_bytes(plain, text, strlen(text));
  if (plain->failed) return text_finish(plain, error);
  char *comma = strchr(plain->items, ',');
  if (comma != NULL && mark == MARK_COMMA && strchr(text, '.') == NULL &&
      number_parse(text, &(double){0}, &(DecimalMark){0}))
    *comma = '.';
  size_t whole = numeral_whole_length(plain->items);
  if (whole > 0) evidence_add_zeros(&column->evidence, plain->count - whole, reader->file->path);
  column->evidence.needs_every_digit |= numeral_needs_every_digit(plain->items);
  if (whole > 0 && !column->convention.keeps_zeros && column->stated != STATED_TEXT)
    plain->items[whole] = '\0';
  return plain->items;
}

static bool read_word(CellReader *reader, ColumnReader *column, Content *content, Error *error) {
  bool is_free_text = column->shortcuts.is_free_text;
  const char *typed = content->text,
             *text = is_free_text ? typed : unicode_compose(typed, &reader->composed, error);
  if (text != NULL && ((*text >= '0' && *text <= '9') || *text == '-'))
    text = name_numeral(reader, column, text, error);
  if ((content->text = text) == NULL) return false;
  double number;
  if (numeral_whole_length(typed) > 0 && number_parse(typed, &number, &(DecimalMark){0}) &&
      is_missing_number(reader, number))
    return content->holds = HOLDS_NOTHING, true;
  evidence_add_word(&column->evidence, text);
  if (word_is_code(text)) {
    column->evidence.needs_every_digit = true;
    if (!add_code(reader, column, text, error)) return false;
  }

  Spellings *spellings = &column->spellings;
  uint32_t code;
  if (spellings->uses.count >= column->most_spellings) {
    if (is_free_text || !levels_find(&spellings->texts, text, strlen(text), &code)) return true;
  } else if (!spellings_add(spellings, text, 1, &code, error)) {
    return false;
  }
  content->typed = code;
  content->spelling = spellings->uses.items[code].usual;
  content->text = spellings_usual(spellings, code);
  return true;
}

/* ---- Any cell ---- */

static bool is_usual_marker(const CellReader *reader, const char *text) {
  return text_is_missing(text) && !names_hold(reader->request->options->not_missing, text);
}

bool cell_is_marker(const CellReader *reader, const Convention *convention, const char *text) {
  return names_hold(reader->request->options->missing_markers, text) ||
         (is_usual_marker(reader, text) && !(marker_bit(text) & convention->word_markers));
}

static bool read_in_full(CellReader *reader, ColumnReader *column, const char *text,
                         Content *content, Error *error) {
  const Convention *convention = &column->convention;
  Names markers = reader->request->options->missing_markers;
  *content = (Content){HOLDS_NOTHING, .text = text, .spelling = NO_LEVEL, .typed = NO_LEVEL};
  if (markers.count > 0 && names_hold(markers, text)) return true;
  content->holds = HOLDS_WORD;
  if (convention->reads_numbers && !read_number(reader, column, content, error)) return false;
  if (content->holds != HOLDS_WORD) return true;
  /* Text in memory has a missing value of its own, so every other text is a word. */
  bool is_own_text = column->stated == STATED_TEXT && reader->file->is_plain && *text != '\0' &&
                     convention->wanted != WANTS_NUMBERS && convention->wanted != WANTS_DATES;
  if (!is_own_text && is_usual_marker(reader, text)) {
    column->evidence.markers[marker_bit(text)]++;
    if (!(marker_bit(text) & convention->word_markers)) return content->holds = HOLDS_NOTHING, true;
  }
  return (!convention->reads_dates || read_date(reader, column, content, error)) &&
         (content->holds != HOLDS_WORD || read_word(reader, column, content, error));
}

/* ---- Shortcuts ---- */

/* A cell adds at most 1 to each count, and all else that it shows is news only once, so long as the
 * column's state stays as it was. */
typedef struct {
  size_t counts[6];
  size_t state[4];
} Snapshot;

enum { COUNTS_NUMERALS, COUNTS_DATES, COUNTS_WORDS, COUNTS_INITIALS, COUNTS_CODES, COUNTS_MARKERS };

static Snapshot take_snapshot(const ColumnReader *column) {
  const Evidence *seen = &column->evidence;
  const size_t *markers = seen->markers;
  return (Snapshot){
      {seen->numerals, seen->dates, seen->words, seen->initials, seen->codes,
       markers[0] + markers[MARKER_CAPITALISED] + markers[MARKER_NA] + markers[MARKER_DASH]},
      {column->marks.shown[MARK_POINT], column->marks.shown[MARK_COMMA], column->marks.assumed,
       seen->renotings}};
}

static void recall(ColumnReader *column, MemoEntry *entry, const char *text, Content *content) {
  Evidence *seen = &column->evidence;
  unsigned counted = entry->counted;
  seen->numerals += counted >> COUNTS_NUMERALS & 1;
  seen->dates += counted >> COUNTS_DATES & 1;
  seen->words += counted >> COUNTS_WORDS & 1;
  seen->initials += counted >> COUNTS_INITIALS & 1;
  seen->codes += counted >> COUNTS_CODES & 1;
  seen->markers[entry->marker] += counted >> COUNTS_MARKERS & 1;
  *content = (Content){entry->holds, entry->number, text, NO_LEVEL, entry->typed, &entry->code};
  if (entry->typed == NO_LEVEL) return;
  SpellingUse *use = &column->spellings.uses.items[entry->typed];
  use->weight++;
  content->spelling = use->usual;
  content->text = spellings_usual(&column->spellings, entry->typed);
}

static bool remember(const CellReader *reader, ColumnReader *column, const char *text,
                     const Snapshot *before, const Snapshot *after, Content *content,
                     Error *error) {
  if (content->typed == NO_LEVEL && content->text != text && strcmp(content->text, text) != 0)
    return true;
  MemoEntry *entry;
  if (!memo_add(&column->shortcuts.memo, text, reader->most_remembered, &entry, error))
    return false;
  if (entry == NULL) return true;
  for (size_t i = 0; i < COUNT_OF(after->counts); i++)
    entry->counted |= (after->counts[i] - before->counts[i]) << i;
  entry->holds = (uint8_t)content->holds;
  entry->marker = (uint8_t)marker_bit(text);
  entry->number = content->number;
  entry->typed = content->typed;
  content->memory = &entry->code;
  return true;
}

/* Once a column has too many different numerals to note them, any other of this one's shape will
 * show what this one has. Only a 0 shows no unit. */
static bool settle_shape(const CellReader *reader, ColumnReader *column, const char *text,
                         const Content *content) {
  Shortcuts *known = &column->shortcuts;
  if (content->holds != HOLDS_NUMBER || column->evidence.noted_count <= NOTED_NUMERALS)
    return false;
  double number, marker;
  unsigned shape = number_parse_shape(text, &number);
  if (shape == SHAPE_NONE || number == 0 || number != content->number) return false;
  Names markers = reader->request->options->missing_markers;
  known->above = -INFINITY;
  known->below = INFINITY;
  for (size_t i = 0; i < markers.count; i++) {
    if (!number_parse(markers.items[i], &marker, &(DecimalMark){0})) continue;
    if (marker < number) known->above = fmax(known->above, marker);
    if (marker >= number) known->below = fmin(known->below, marker);
  }
  if (known->shapes == 0) memo_forget(&known->memo);
  known->shapes |= shape;
  return true;
}

static __attribute__((noinline)) bool read_and_learn(CellReader *reader, ColumnReader *column,
                                                     const char *text, Content *content,
                                                     Error *error) {
  Snapshot before = take_snapshot(column);
  if (!read_in_full(reader, column, text, content, error)) return false;
  Snapshot after = take_snapshot(column);
  if (memcmp(before.state, after.state, sizeof after.state) == 0)
    return settle_shape(reader, column, text, content) ||
           remember(reader, column, text, &before, &after, content, error);
  column->shortcuts.shapes = 0;
  memo_forget(&column->shortcuts.memo);
  return true;
}

bool cell_read_any(CellReader *reader, ColumnReader *column, const char *text, Content *content,
                   Error *error) {
  MemoEntry *entry = memo_find(&column->shortcuts.memo, text);
  if (entry == NULL) return read_and_learn(reader, column, text, content, error);
  recall(column, entry, text, content);
  return true;
}

void column_reader_destroy(ColumnReader *column) {
  spellings_destroy(&column->spellings);
  memo_destroy(&column->shortcuts.memo);
}

void cell_reader_destroy(CellReader *reader) {
  memory_free(reader->composed.items);
  memory_free(reader->plain.items);
}
