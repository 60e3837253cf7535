#include "types/notation.h"

#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "base/list.h"
#include "base/suggest.h"
#include "base/text.h"

void type_print(const Type *type, Text *text) {
  switch (type->kind) {
  case TYPE_TENSOR: text_add(text, "%s", shape_label(&type->shape).text); break;
  case TYPE_STRUCT:
    text_add(text, "<");
    for (size_t i = 0; i < type->count; i++) {
      if (i > 0) text_add(text, ",");
      if (type->fields[i].name != NULL) text_add(text, "%s=", type->fields[i].name);
      type_print(type->fields[i].type, text);
    }
    text_add(text, ">");
    break;
  case TYPE_SEQUENCE:
    type_print(type->member, text);
    text_add(text, "*");
    break;
  case TYPE_FUNCTION:
    text_add(text, "(");
    if (type->parameter != NULL) type_print(type->parameter, text);
    text_add(text, " -> ");
    type_print(type->result, text);
    text_add(text, ")");
    break;
  case TYPE_FEDERATED:
    text_add(text, "%s", type->all_equal ? "" : "{");
    type_print(type->member, text);
    text_add(text, "%s@%s", type->all_equal ? "" : "}", type->placement->name);
    break;
  case TYPE_PLACEMENT: text_add(text, "placement"); break;
  }
}

Label type_label(const Type *type) {
  Label label = {"nothing"};
  if (type == NULL) return label;
  Text text = {0};
  type_print(type, &text);
  int room = sizeof label.text - sizeof "...";
  snprintf(label.text, sizeof label.text, "%.*s%s", room, text.items != NULL ? text.items : "",
           text.failed || text.count > (size_t)room ? "..." : "");
  memory_free(text.items);
  return label;
}

typedef struct {
  Types *types;
  const Source *source;
  size_t at;
  int depth;
  Arena names;
  Error *error;
} Reader;

/* The offset of the next part. It is only taken on a match, so a type ends where its text does. */
static size_t next_offset(const Reader *reader) {
  const char *text = reader->source->text;
  size_t at = reader->at;
  for (bool comment = false; at < reader->source->length; at++) {
    bool line_end = text[at] == '\n' || text[at] == '\r';
    comment = !line_end && (comment || text[at] == '#');
    if (!comment && !line_end && text[at] != ' ' && text[at] != '\t') break;
  }
  return at;
}

static bool take(Reader *reader, const char *symbol) {
  size_t at = next_offset(reader), length = strlen(symbol);
  if (reader->source->length - at < length) return false;
  if (memcmp(reader->source->text + at, symbol, length) != 0) return false;
  reader->at = at + length;
  return true;
}

/* A name or a number; empty if neither comes next. */
static String take_word(Reader *reader) {
  const char *text = reader->source->text;
  size_t start = next_offset(reader), end = start;
  for (; end < reader->source->length; end++) {
    unsigned char c = (unsigned char)text[end], lower = c | 0x20;
    if (!is_digit(text[end]) && c != '_' && c < 0x80 && (lower < 'a' || lower > 'z')) break;
  }
  if (end > start) reader->at = end;
  return (String){text + start, end - start};
}

static void *expected(Reader *reader, const char *what) {
  String found = take_word(reader);
  error_set(reader->error, HANSA_PROGRAM_ERROR, "expected %s", what);
  error_set_hint(reader->error, "types look like float32[?,3], <a=int32,bool>, int32*, "
                                "int32@SERVER and {int32}@CLIENTS");
  reader->error->name = "syntax";
  error_locate(reader->error, (Span){reader->source, (uint32_t)(found.bytes - reader->source->text),
                                     (uint32_t)found.length});
  return NULL;
}

static bool require(Reader *reader, const char *symbol) {
  if (take(reader, symbol)) return true;
  char what[32];
  snprintf(what, sizeof what, "'%s' in this type", symbol);
  expected(reader, what);
  return false;
}

static DType read_dtype(Reader *reader) {
  size_t start = reader->at;
  String word = take_word(reader);
  DType dtype = dtype_from_name(word.bytes, word.length);
  if (dtype != DTYPE_INVALID) return dtype;
  reader->at = start;
  expected(reader, "a type");
  char typed[32];
  snprintf(typed, sizeof typed, "%.*s", (int)word.length, word.bytes);
  Suggestion suggestion = {.typed = typed};
  for (dtype = 0; dtype < DTYPE_LIMIT; dtype++)
    if (dtype_in(dtype, DTYPES_ALL)) suggestion_offer(&suggestion, dtype_name(dtype));
  if (suggestion.best != NULL) error_set_hint(reader->error, "did you mean %s?", suggestion.best);
  return DTYPE_INVALID;
}

/* size := '?' | digits */
static bool read_size(Reader *reader, int64_t *size) {
  *size = UNKNOWN;
  if (take(reader, "?")) return true;
  size_t start = reader->at;
  String word = take_word(reader);
  bool valid = word.length > 0 && word.length < 19;
  *size = 0;
  for (size_t i = 0; valid && i < word.length; i++) {
    valid = is_digit(word.bytes[i]);
    *size = *size * 10 + (valid ? word.bytes[i] - '0' : 0);
  }
  if (valid) return true;
  reader->at = start;
  expected(reader, "a size, or ? for an unknown one");
  return false;
}

/* tensor := dtype ('[' size (',' size)* ']')? | "'" dtype "'(shape=None)" */
static const Type *read_tensor(Reader *reader) {
  bool quoted = take(reader, "'");
  Shape shape = {.dtype = read_dtype(reader), .rank = quoted ? UNKNOWN : 0};
  if (shape.dtype == DTYPE_INVALID || (quoted && !require(reader, "'(shape=None)"))) return NULL;
  if (!quoted && take(reader, "[")) {
    do {
      if (++shape.rank > MAX_RANK) return type_tensor(reader->types, &shape, reader->error);
      if (!read_size(reader, &shape.dims[shape.rank - 1])) return NULL;
    } while (take(reader, ","));
    if (!require(reader, "]")) return NULL;
  }
  return type_tensor(reader->types, &shape, reader->error);
}

static const Type *read_type(Reader *reader);

/* field := (name '=')? type */
static bool read_field(Reader *reader, Field *field) {
  size_t start = reader->at;
  String name = take_word(reader);
  if (name.length > 0 && take(reader, "=")) {
    field->name = arena_copy_text(&reader->names, name.bytes, name.length, reader->error);
    if (field->name == NULL) return false;
  } else {
    reader->at = start;
  }
  field->type = read_type(reader);
  return field->type != NULL;
}

/* struct := '<' (field (',' field)* ','?)? '>' */
static const Type *read_struct(Reader *reader) {
  LIST(Field) fields = {0};
  bool ok = true;
  while (ok && !take(reader, ">")) {
    Field field = {0};
    ok = read_field(reader, &field) && list_push(&fields, field, reader->error);
    if (!ok || take(reader, ",")) continue;
    ok = require(reader, ">");
    break;
  }
  const Type *type =
      ok ? type_struct(reader->types, fields.items, fields.count, reader->error) : NULL;
  memory_free(fields.items);
  return type;
}

/* function := '(' type? '->' type ')' */
static const Type *read_function(Reader *reader) {
  const Type *parameter = NULL;
  if (!take(reader, "->")) {
    parameter = read_type(reader);
    if (parameter == NULL || !require(reader, "->")) return NULL;
  }
  const Type *result = read_type(reader);
  if (result == NULL || !require(reader, ")")) return NULL;
  return type_function(reader->types, parameter, result, reader->error);
}

/* name := word ('.' word)*, with no spaces */
static const Type *read_placed(Reader *reader, const Type *member, bool all_equal) {
  String name = take_word(reader);
  if (name.length == 0) return expected(reader, "a placement, such as CLIENTS or SERVER");
  while (reader->at < reader->source->length && reader->source->text[reader->at] == '.') {
    size_t start = ++reader->at;
    if (next_offset(reader) != start || take_word(reader).length == 0)
      return expected(reader, "a placement right after the dot, as in HOSPITALS.DEVICES");
    name.length += 1 + reader->at - start;
  }
  const Placement *placement =
      types_placement(reader->types, name.bytes, name.length, reader->error);
  return type_federated(reader->types, member, placement, all_equal, reader->error);
}

/* primary := struct | function | '{' type '}' '@' name | 'placement' | tensor */
static const Type *read_primary(Reader *reader) {
  if (take(reader, "<")) return read_struct(reader);
  if (take(reader, "(")) return read_function(reader);
  if (take(reader, "placement")) return type_placement(reader->types, reader->error);
  if (!take(reader, "{")) return read_tensor(reader);
  const Type *member = read_type(reader);
  if (member == NULL || !require(reader, "}") || !require(reader, "@")) return NULL;
  return read_placed(reader, member, false);
}

/* type := primary ('*' | '@' name)* */
static const Type *read_type(Reader *reader) {
  size_t start = next_offset(reader);
  const Type *type = NULL;
  if (++reader->depth <= MAX_TYPE_DEPTH) {
    type = read_primary(reader);
  } else {
    error_set(reader->error, HANSA_LIMIT_ERROR, "a type may nest at most %d deep", MAX_TYPE_DEPTH);
    reader->error->name = "limit";
  }
  reader->depth--;
  while (type != NULL) {
    if (take(reader, "*"))
      type = type_sequence(reader->types, type, reader->error);
    else if (take(reader, "@"))
      type = read_placed(reader, type, true);
    else
      return type;
  }
  size_t length = reader->at > start ? reader->at - start : 0;
  error_locate(reader->error, (Span){reader->source, (uint32_t)start, (uint32_t)length});
  return NULL;
}

const Type *type_parse_at(Types *types, const Source *source, size_t *offset, Error *error) {
  Reader reader = {.types = types, .source = source, .at = *offset, .error = error};
  const Type *type = read_type(&reader);
  arena_destroy(&reader.names);
  *offset = reader.at;
  return type;
}

const Type *type_parse(Types *types, const char *text, Error *error) {
  Source source = {"<type>", text, .length = strlen(text)};
  Reader reader = {.source = &source, .error = error};
  const Type *type = type_parse_at(types, &source, &reader.at, error);
  if (type == NULL || next_offset(&reader) == source.length) return type;
  return expected(&reader, "the end of the type");
}
