/* Strict JSON text, through json-c. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/json_value.h"

static bool fits_64_bits(const char *number, size_t length) {
  char copy[24] = {0};
  if (length >= sizeof copy) return false;
  memcpy(copy, number, length);
  errno = 0;
  if (copy[0] == '-')
    (void)strtoll(copy, NULL, 10);
  else
    (void)strtoull(copy, NULL, 10);
  return errno == 0;
}

/* json-c clamps an integer that is past 64 bits, and says nothing. */
static bool check_integers(const char *text, size_t length, Error *error) {
  for (size_t at = 0; at < length; at++) {
    if (text[at] == '"') {
      for (at++; at < length && text[at] != '"'; at++) at += text[at] == '\\';
      continue;
    }
    size_t start = at;
    bool whole = true;
    for (; at < length && text[at] != '\0' && strchr("0123456789-+.eE", text[at]) != NULL; at++)
      whole = whole && strchr(".eE", text[at]) == NULL;
    if (at == start || !whole || fits_64_bits(text + start, at - start)) continue;
    error_set(error, HANSA_DATA_ERROR, "the integer at byte %zu of the JSON is past 64 bits",
              start);
    return fail_hint(error, "if it stands for a float, write it as one: 1e20");
  }
  return true;
}

static bool refuse_syntax(enum json_tokener_error problem, size_t offset, Error *error) {
  if (problem == json_tokener_error_depth)
    return fail(error, HANSA_LIMIT_ERROR, "JSON may nest at most %d deep", MAX_JSON_DEPTH);
  error_set(error, HANSA_DATA_ERROR, "malformed JSON at byte %zu: %s", offset,
            problem == json_tokener_success    ? "more follows the value"
            : problem == json_tokener_continue ? "it ends too soon"
                                               : json_tokener_error_desc(problem));
  return fail_hint(error, "JSON looks like {\"a\": [1, 2.5], \"b\": \"text\"}; in a shell, put it "
                          "in single quotes");
}

bool json_parse(const char *text, size_t length, json_object **json, Error *error) {
  *json = NULL;
  if (length > MAX_JSON_BYTES)
    return fail(error, HANSA_LIMIT_ERROR, "JSON may have at most %d bytes", MAX_JSON_BYTES);
  if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) text += 3, length -= 3;
  if (!text_is_utf8(text, length) || memchr(text, '\0', length) != NULL) {
    error_set(error, HANSA_DATA_ERROR, "the JSON is not UTF-8 text");
    return fail_hint(error, "save it as UTF-8");
  }
  json_tokener *tokener = json_tokener_new_ex(MAX_JSON_DEPTH);
  if (tokener == NULL) return fail(error, HANSA_NO_MEMORY, "out of memory while reading JSON");
  json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
  *json = json_tokener_parse_ex(tokener, text, (int)length);
  size_t end = json_tokener_get_parse_end(tokener);
  /* A number or a word may go on until the tokener is shown the end. */
  if (json_tokener_get_error(tokener) == json_tokener_continue)
    *json = json_tokener_parse_ex(tokener, " ", 1);
  enum json_tokener_error problem = json_tokener_get_error(tokener);
  json_tokener_free(tokener);
  if (problem == json_tokener_success && end == length ? check_integers(text, length, error)
                                                       : refuse_syntax(problem, end, error))
    return true;
  json_object_put(*json);
  *json = NULL;
  return false;
}

Value *json_parse_value(const char *text, size_t length, const Type *type, Error *error) {
  json_object *json;
  Value *value = json_parse(text, length, &json, error) ? json_to_value(json, type, error) : NULL;
  json_object_put(json);
  return value;
}
