#include "data/readers/json_stream.h"

#include <string.h>

#include "base/memory.h"

enum { MAX_KEY_BYTES = 64 * 1024 };

bool json_stream_start(JsonStream *json, Stream bytes, const char *encoding, const char *layout,
                       const char *cure, Error *error) {
  *json = (JsonStream){layout, cure, .line = 1, .tokener = json_tokener_new()};
  return text_stream_start(&json->text, bytes, encoding, error) &&
         (json->tokener != NULL ||
          fail(error, HANSA_NO_MEMORY, "out of memory while reading JSON"));
}

void json_stream_close(JsonStream *json) {
  text_stream_close(&json->text);
  if (json->tokener != NULL) json_tokener_free(json->tokener);
}

bool json_stream_refuse(const JsonStream *json, const char *fault, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "'%s' is not %s: %s on line %zu", json->text.bytes.path,
            json->layout, fault, json->line);
  return fail_hint(error, "%s", json->cure);
}

static void advance(JsonStream *json, size_t count) {
  for (; count > 0; count--) json->line += json->text.chunk[json->offset++] == '\n';
}

/* The next character, even if it is a space. */
static bool look(JsonStream *json, char *next, Error *error) {
  TextStream *text = &json->text;
  *next = '\0';
  while (json->offset == text->length) {
    if (text->invalid) return json_stream_refuse(json, "text that is not UTF-8", error);
    if (text->ended) return true;
    json->offset = 0;
    if (!text_stream_next(text, error)) return false;
  }
  *next = text->chunk[json->offset];
  return *next != '\0' || json_stream_refuse(json, "a NUL byte", error);
}

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

bool json_stream_peek(JsonStream *json, char *next, Error *error) {
  while (look(json, next, error)) {
    if (!is_space(*next)) return true;
    const char *start = json->text.chunk + json->offset, *at = start;
    while (at < json->text.chunk + json->text.length && is_space(*at)) json->line += *at++ == '\n';
    json->offset += (size_t)(at - start);
  }
  return false;
}

static bool refuse_next(const JsonStream *json, char next, Error *error) {
  return json_stream_refuse(
      json, next == '\0' ? "the file ends too soon" : "an unexpected character", error);
}

bool json_stream_take(JsonStream *json, const char *allowed, char *taken, Error *error) {
  if (!json_stream_peek(json, taken, error)) return false;
  if (*taken == '\0' || strchr(allowed, *taken) == NULL) return refuse_next(json, *taken, error);
  advance(json, 1);
  return true;
}

static bool refuse_size(const JsonStream *json, size_t limit, Error *error) {
  return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu has a value past the limit of %zu bytes",
              json->text.bytes.path, json->line, limit);
}

static bool parse_value(JsonStream *json, size_t limit, json_object **value, Error *error) {
  json_tokener_reset(json->tokener);
  for (size_t taken = 0; taken <= limit;) {
    char next;
    if (!look(json, &next, error)) return false;
    if (next == '\0') return refuse_next(json, next, error);
    *value = json_tokener_parse_ex(json->tokener, json->text.chunk + json->offset,
                                   (int)(json->text.length - json->offset));
    taken += json_tokener_get_parse_end(json->tokener);
    advance(json, json_tokener_get_parse_end(json->tokener));
    enum json_tokener_error status = json_tokener_get_error(json->tokener);
    if (status == json_tokener_success) return true;
    if (status != json_tokener_continue)
      return json_stream_refuse(json, json_tokener_error_desc(status), error);
  }
  return refuse_size(json, limit, error);
}

bool json_stream_take_value(JsonStream *json, json_object **value, Error *error) {
  return parse_value(json, SIZE_MAX, value, error);
}

/* json-c takes many times longer to start on a value than a short string takes to copy. */
static bool take_plain_string(JsonStream *json, size_t limit, Text *text) {
  const char *start = json->text.chunk + json->offset + 1, *at = start;
  const char *end = json->text.chunk + json->text.length;
  while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ') at++;
  if (at == end || *at != '"' || (size_t)(at - start) > limit) return false;
  text_add_bytes(text, start, (size_t)(at - start));
  json->offset += (size_t)(at - start) + 2;
  return true;
}

bool json_stream_take_string(JsonStream *json, size_t limit, Text *text, Error *error) {
  char next;
  if (!json_stream_peek(json, &next, error)) return false;
  if (next != '"') return refuse_next(json, next, error);
  if (!take_plain_string(json, limit, text)) {
    json_object *value = NULL;
    if (!parse_value(json, limit, &value, error)) return false;
    text_add_bytes(text, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    json_object_put(value);
  }
  return !text->failed || text_finish(text, error) != NULL;
}

static bool is_in_word(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '.' ||
         c == '-' || c == '+';
}

bool json_stream_take_word(JsonStream *json, size_t limit, Text *text, Error *error) {
  char next;
  if (!json_stream_peek(json, &next, error)) return false;
  if (!is_in_word(next)) return refuse_next(json, next, error);
  for (size_t taken = 0; is_in_word(next);) {
    size_t start = json->offset;
    while (json->offset < json->text.length && is_in_word(json->text.chunk[json->offset]))
      json->offset++;
    if ((taken += json->offset - start) > limit) return refuse_size(json, limit, error);
    text_add_bytes(text, json->text.chunk + start, json->offset - start);
    if (!look(json, &next, error)) return false;
  }
  return !text->failed || text_finish(text, error) != NULL;
}

bool json_stream_take_object(JsonStream *json, JsonMemberReader *take_member, void *context,
                             Error *error) {
  char mark;
  if (!json_stream_take(json, "{", &mark, error) || !json_stream_peek(json, &mark, error))
    return false;
  if (mark == '}') advance(json, 1);
  Text key = {0};
  bool ok = true;
  for (; ok && mark != '}'; key.count = 0)
    ok = json_stream_take_string(json, MAX_KEY_BYTES, &key, error) &&
         json_stream_take(json, ":", &mark, error) && take_member(context, key.items, error) &&
         json_stream_take(json, ",}", &mark, error);
  memory_free(key.items);
  return ok;
}
