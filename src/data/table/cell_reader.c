#include "data/table/cell_reader.h"

#include <math.h>
#include <string.h>

#include "data/unicode.h"

static bool is_among(const char *text, Names names) {
  for (size_t i = 0; i < names.count; i++)
    if (strcmp(text, names.items[i]) == 0) return true;
  return false;
}

static DecimalMark other_mark(DecimalMark mark) {
  return mark == MARK_POINT ? MARK_COMMA : MARK_POINT;
}

static bool refuse_mark(const CellReader *reader, const char *text, const char *fault,
                        Error *error) {
  error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has '%s', %s", reader->file->path,
            reader->line, text, fault);
  return fail_hint(error,
                   "say which mark comes before decimals: --decimal point or --decimal comma");
}

/* The mark by which to read a cell such as 1,234; MARK_NONE if nothing tells. */
static DecimalMark settle_mark(const CellReader *reader, const Marks *marks, DecimalMark own) {
  if (reader->request->decimal != MARK_NONE) return reader->request->decimal;
  const Layout *layout = &reader->file->layout;
  bool points = marks->shown[MARK_POINT] || layout->mark == MARK_POINT;
  bool commas = marks->shown[MARK_COMMA] || layout->mark == MARK_COMMA;
  if (points != commas) return points ? MARK_POINT : MARK_COMMA;
  DecimalMark usual = layout->delimiter == ';' ? MARK_COMMA : MARK_POINT;
  return !points && own == usual ? own : MARK_NONE;
}

static bool read_marked(const CellReader *reader, Marks *marks, Content *content, Error *error) {
  DecimalMark mark = content->mark;
  if (mark == MARK_POINT || mark == MARK_COMMA) {
    marks->shown[mark] = true;
    if (reader->request->decimal == other_mark(mark)) content->holds = HOLDS_WORD;
    return content->holds == HOLDS_WORD || marks->assumed != other_mark(mark) ||
           refuse_mark(reader, content->text, "after numbers read with the other mark", error);
  }
  DecimalMark own = mark == MARK_PERHAPS_POINT ? MARK_POINT : MARK_COMMA;
  marks->assumed = settle_mark(reader, marks, own);
  if (marks->assumed == MARK_NONE)
    return refuse_mark(reader, content->text, "whose mark may be for decimals or thousands", error);
  if (marks->assumed != own) content->number *= 1000;
  return true;
}

bool cell_read(CellReader *reader, const char *text, Marks *marks, Content *content, Error *error) {
  const DataOptions *options = reader->request->options;
  *content = (Content){.holds = HOLDS_NOTHING, .text = text};
  if (is_among(text, options->missing_markers)) return true;
  if (marks != NULL && number_parse_formatted(text, &content->number, &content->mark)) {
    content->holds = HOLDS_NUMBER;
    return content->mark == MARK_NONE || read_marked(reader, marks, content, error);
  }
  if (text_is_missing(text) && !is_among(text, options->not_missing)) return true;
  content->holds = HOLDS_WORD;
  content->text = unicode_compose(text, &reader->composed, error);
  return content->text != NULL;
}

const char *cell_category(CellReader *reader, const Content *content) {
  const char *digits = content->text + (*content->text == '-');
  if (content->holds != HOLDS_NUMBER || digits[strspn(digits, "0123456789")] == '\0')
    return content->text;
  reader->spelling = number_spell(content->number);
  return reader->spelling.text;
}
