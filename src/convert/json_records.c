/* JSON Lines, or an array of objects. Any record may bring a new key, so one pass finds the columns
 * and a second gives the rows. A nested value has a column for each of its parts: vitals.pulse,
 * doses[0]. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "convert/readers.h"
#include "convert/spell.h"
#include "data/readers/json_stream.h"
#include "data/table/file.h"

enum { MAX_DEPTH = 128, MAX_WORD_BYTES = 4096, MAX_NAME_BYTES = 1024 };

typedef enum { HOLDS_NULL, HOLDS_NUMBER, HOLDS_STRING, HOLDS_TRUTH, HOLDS_PARTS } Holds;

typedef struct {
  const char *name;
  bool has_held[HOLDS_PARTS + 1];
  /* Its latest value: the record that had it, what it was, and where its text is in `cells`. */
  size_t record, start;
  Holds holds;
} Key;

typedef struct {
  const Conversion *conversion;
  JsonStream json;
  Arena arena;
  Map by_name;
  LIST(Key *) keys;
  LIST(Key *) columns; /* those of the keys that are given, once the first pass is over */
  Text types, name, cells;
  size_t record, depth; /* records count from 1, through both passes */
} Reader;

static bool add_key(Reader *reader, Key **key, Error *error) {
  const Text *name = &reader->name;
  const char *path = reader->conversion->path;
  if (reader->keys.count == MAX_COLUMNS)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu has a key past the limit of %d columns",
                path, reader->json.line, MAX_COLUMNS);
  if (name->count > MAX_NAME_BYTES)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu has a key past the limit of %d bytes",
                path, reader->json.line, MAX_NAME_BYTES);
  return (*key = arena_allocate(&reader->arena, 1, sizeof **key, error)) != NULL &&
         ((*key)->name = arena_copy_text(&reader->arena, name->items, name->count, error)) !=
             NULL &&
         map_put_bytes(&reader->by_name, (*key)->name, name->count, *key, error) &&
         list_push(&reader->keys, *key, error);
}

static bool find_key(Reader *reader, Key **key, Error *error) {
  if (reader->name.failed) return fail(error, HANSA_NO_MEMORY, "out of memory while reading JSON");
  *key = map_get_bytes(&reader->by_name, reader->name.items, reader->name.count);
  if (*key == NULL && !add_key(reader, key, error)) return false;
  if ((*key)->record == reader->record) {
    error_set(error, HANSA_DATA_ERROR, "'%s': line %zu has the key '%.200s' twice",
              reader->conversion->path, reader->json.line, (*key)->name);
    return fail_hint(error, "give each value a key of its own");
  }
  (*key)->record = reader->record;
  return true;
}

static bool is_whole(const char *word) {
  word += *word == '-';
  return *word != '\0' && word[strspn(word, "0123456789")] == '\0';
}

/* Python writes NaN and Infinity, though JSON has neither. */
static bool classify_word(Reader *reader, Key *key, Error *error) {
  const char *word = reader->cells.items + key->start;
  key->holds = strcmp(word, "null") == 0 || strcmp(word, "NaN") == 0     ? HOLDS_NULL
               : strcmp(word, "true") == 0 || strcmp(word, "false") == 0 ? HOLDS_TRUTH
                                                                         : HOLDS_NUMBER;
  if (key->holds != HOLDS_NUMBER || is_whole(word)) return true;
  double number;
  DecimalMark mark;
  return number_parse(word, &number, &mark) || strcmp(word + (*word == '-'), "Infinity") == 0 ||
         json_stream_refuse(&reader->json, "a word that is not in quotes", error);
}

static bool take_value(Reader *reader, Error *error);

static bool take_member(void *context, const char *key, Error *error) {
  Reader *reader = context;
  size_t outer = reader->name.count;
  text_add_bytes(&reader->name, ".", reader->depth > 0);
  text_add_bytes(&reader->name, key, strlen(key));
  bool ok = take_value(reader, error);
  reader->name.count = outer;
  return ok;
}

static bool take_array(Reader *reader, Error *error) {
  JsonStream *json = &reader->json;
  size_t outer = reader->name.count;
  char mark;
  if (!json_stream_take(json, "[", &mark, error) || !json_stream_peek(json, &mark, error))
    return false;
  if (mark == ']') return json_stream_take(json, "]", &mark, error);
  for (size_t i = 0; mark != ']'; i++) {
    text_add(&reader->name, "[%zu]", i);
    if (!take_value(reader, error) || !json_stream_take(json, ",]", &mark, error)) return false;
    reader->name.count = outer;
  }
  return true;
}

static bool take_parts(Reader *reader, char opener, Error *error) {
  if (++reader->depth > MAX_DEPTH)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu nests values past the limit of %d",
                reader->conversion->path, reader->json.line, MAX_DEPTH);
  bool ok = opener == '[' ? take_array(reader, error)
                          : json_stream_take_object(&reader->json, take_member, reader, error);
  reader->depth--;
  return ok;
}

static bool take_value(Reader *reader, Error *error) {
  JsonStream *json = &reader->json;
  Text *cells = &reader->cells;
  Key *key = NULL;
  char next;
  if (!find_key(reader, &key, error) || !json_stream_peek(json, &next, error)) return false;
  key->start = cells->count;
  key->holds = next == '{' || next == '[' ? HOLDS_PARTS : HOLDS_STRING;
  bool ok = key->holds == HOLDS_PARTS ? take_parts(reader, next, error)
            : next == '"' ? json_stream_take_string(json, MAX_RECORD_BYTES, cells, error)
                          : json_stream_take_word(json, MAX_WORD_BYTES, cells, error) &&
                                classify_word(reader, key, error);
  if (!ok) return false;
  /* An empty string is a gap, and does not make text of a column of numbers. */
  if (key->holds == HOLDS_STRING && cells->count == key->start) key->holds = HOLDS_NULL;
  key->has_held[key->holds] = true;
  text_add_bytes(cells, "", 1);
  return cells->count <= MAX_RECORD_BYTES ||
         fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu is a row past the limit of %d MiB",
              reader->conversion->path, json->line, MAX_RECORD_BYTES >> 20);
}

static bool give_row(Reader *reader, size_t line, Output *output, Error *error) {
  if (reader->cells.failed) return text_finish(&reader->cells, error) != NULL;
  for (size_t i = 0; i < reader->columns.count; i++) {
    const Key *key = reader->columns.items[i];
    Holds holds = key->record == reader->record ? key->holds : HOLDS_NULL;
    const char *text =
        holds == HOLDS_NULL || holds == HOLDS_PARTS ? "" : reader->cells.items + key->start;
    CellText cell;
    /* A whole number keeps all its digits, since it may be an id. */
    if (holds == HOLDS_NUMBER && !is_whole(text))
      output_number(output, spell_number(&cell, strtod(text, NULL), false), reader->types.items[i]);
    else
      output_cell(output, text);
  }
  return output_end_row(output, line, error);
}

/* With no output, it only notes the keys. */
static bool take_records(Reader *reader, Output *output, Error *error) {
  JsonStream *json = &reader->json;
  char next, mark = '\0';
  if (!json_stream_peek(json, &next, error)) return false;
  bool is_array = next == '[';
  if (is_array &&
      !(json_stream_take(json, "[", &mark, error) && json_stream_peek(json, &next, error)))
    return false;
  if (is_array && next == ']' && !json_stream_take(json, "]", &mark, error)) return false;
  while (is_array ? mark != ']' : next != '\0') {
    size_t line = json->line;
    reader->record++;
    reader->cells.count = 0;
    if (next != '{') return json_stream_refuse(json, "a row that is not an object", error);
    if (!json_stream_take_object(json, take_member, reader, error) ||
        (output != NULL && !give_row(reader, line, output, error)) ||
        (is_array && !json_stream_take(json, ",]", &mark, error)) ||
        !json_stream_peek(json, &next, error))
      return false;
  }
  return json_stream_peek(json, &next, error) &&
         (next == '\0' || json_stream_refuse(json, "more after the array", error));
}

static bool pass(Reader *reader, Output *output, Error *error) {
  const Conversion *conversion = reader->conversion;
  Stream bytes;
  lseek(conversion->file, 0, SEEK_SET);
  if (!stream_adopt(&bytes, dup(conversion->file), conversion->path, error)) return false;
  bool ok =
      json_stream_start(&reader->json, bytes, conversion->encoding, "a table in JSON",
                        "each row is an object, on a line of its own or in one array", error) &&
      take_records(reader, output, error);
  json_stream_close(&reader->json);
  return ok;
}

static bool give_header(Reader *reader, Output *output, Error *error) {
  /* A file that has no number at all was made from text, and its quotes say nothing. */
  bool has_types = false;
  for (size_t i = 0; i < reader->keys.count; i++)
    has_types |= reader->keys.items[i]->has_held[HOLDS_NUMBER];
  for (size_t i = 0; i < reader->keys.count; i++) {
    Key *key = reader->keys.items[i];
    const bool *held = key->has_held;
    int kinds = held[HOLDS_NUMBER] + held[HOLDS_STRING] + held[HOLDS_TRUTH];
    if (kinds == 0 && held[HOLDS_PARTS]) continue;
    if (!list_push(&reader->columns, key, error)) return false;
    text_add(&reader->types, "%c",
             kinds != 1 || held[HOLDS_TRUTH] || !has_types ? LETTER_NOTHING
             : held[HOLDS_NUMBER]                          ? LETTER_NUMBERS
                                                           : LETTER_TEXT);
    output_cell(output, key->name);
  }
  if (reader->types.failed) return text_finish(&reader->types, error) != NULL;
  /* Each cell takes a byte at least, so rows with keys of their own are refused before any goes. */
  if (reader->record * reader->columns.count > output->room)
    return refuse_unpacked_size(reader->conversion->path, "save it as CSV", error);
  return output_types(output, reader->types.items, reader->types.count, error) &&
         output_end_row(output, 0, error);
}

bool read_json_records(const Conversion *conversion, Output *output, Error *error) {
  Reader reader = {.conversion = conversion};
  bool ok = pass(&reader, NULL, error) && give_header(&reader, output, error) &&
            pass(&reader, output, error);
  memory_free(reader.keys.items);
  memory_free(reader.columns.items);
  memory_free(reader.types.items);
  memory_free(reader.name.items);
  memory_free(reader.cells.items);
  map_destroy(&reader.by_name);
  arena_destroy(&reader.arena);
  return ok;
}
