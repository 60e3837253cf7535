#include "formats/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/output.h"
#include "formats/json_value.h"

/* A file's name may be any bytes, and JSON is Unicode. As in Python, a byte that is not part of a
 * character is written as the lone surrogate U+DC00 plus the byte. */
static char *escape_stray_bytes(const char *json, Error *error) {
  Text text = {0};
  for (const char *end = json + strlen(json); json < end;) {
    size_t length = text_utf8_length(json, (size_t)(end - json));
    text_add_bytes(&text, json, length);
    if ((json += length) < end) text_add(&text, "\\udc%02x", (unsigned char)*json++);
  }
  return text_finish(&text, error);
}

/* The reverse, in place. json-c would read each as U+FFFD. */
static void restore_stray_bytes(char *json) {
  char *out = json;
  const char *pair_end = NULL; /* of the last escape that opened a pair of surrogates */
  for (const char *at = json; *at != '\0';) {
    char digits[5] = "";
    if (at[0] == '\\' && at[1] == 'u') snprintf(digits, sizeof digits, "%.4s", at + 2);
    unsigned long code = digits[0] != '\0' ? strtoul(digits, NULL, 16) : 0;
    if (code >= 0xd800 && code < 0xdc00) pair_end = at + 6;
    if (code >= 0xdc80 && code <= 0xdcff && at != pair_end) {
      *out++ = (char)(code & 0xff);
      at += 6;
      continue;
    }
    if (at[0] == '\\' && at[1] != '\0') *out++ = *at++;
    *out++ = *at++;
  }
  *out = '\0';
}

static void free_escaped(json_object *object, void *text) {
  (void)object;
  memory_free(text);
}

const char *json_text(json_object *object, bool indented, Error *error) {
  int layout = indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
  const char *text =
      json_object_to_json_string_ext(object, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
  if (text == NULL) error_set(error, HANSA_NO_MEMORY, "out of memory while writing JSON");
  if (text == NULL || text_is_utf8(text, strlen(text))) return text;
  char *escaped = escape_stray_bytes(text, error);
  if (escaped != NULL) json_object_set_userdata(object, escaped, free_escaped);
  return escaped;
}

bool json_attach_number(json_object *parent, const char *key, double value, Error *error) {
  char digits[32] = "null";
  for (int count = 15; isfinite(value) && count <= 17; count++) {
    snprintf(digits, sizeof digits, "%.*g", count, value);
    if (strtod(digits, NULL) == value) break;
  }
  return json_attach(parent, key, json_object_new_double_s(value, digits), error) != NULL;
}

const char *json_member_text(const json_object *object, const char *key) {
  const char *text = json_object_get_string(json_object_object_get(object, key));
  return text != NULL ? text : "";
}

double json_number(const json_object *value) {
  bool is_number =
      json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
  return is_number ? json_object_get_double(value) : NAN;
}

bool json_member_flag(const json_object *object, const char *key) {
  return json_object_get_boolean(json_object_object_get(object, key));
}

double json_member_number(const json_object *object, const char *key) {
  return json_number(json_object_object_get(object, key));
}

struct lh_entry *json_first_member(const json_object *object) {
  return json_object_is_type(object, json_type_object) ? json_object_get_object(object)->head
                                                       : NULL;
}

size_t json_count(const json_object *array) {
  return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_item(const json_object *array, size_t index) {
  return index < json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

bool json_attach_built(json_object *parent, const char *key, Text *text, Error *error) {
  char *words = text_finish(text, error);
  bool ok = words != NULL && json_attach_text(parent, key, words, error);
  memory_free(words);
  return ok;
}

bool json_write_file(const char *path, json_object *object, Error *error) {
  const char *json = json_text(object, true, error);
  if (json == NULL) return false;
  Text text = {0};
  text_add(&text, "%s\n", json);
  return file_replace_text(path, &text, error);
}

bool json_write_secret(const char *path, json_object *object, Error *error) {
  const char *json = json_text(object, true, error);
  return json != NULL && output_secret(path, json, error);
}

json_object *json_new_versioned(int version, Error *error) {
  json_object *object = json_object_new_object();
  if (json_attach(object, "format_version", json_object_new_int(version), error)) return object;
  json_object_put(object);
  return NULL;
}

json_object *json_read_versioned(const char *path, int version, Error *error) {
  size_t length;
  char *text = file_read(path, MAX_JSON_BYTES, &length, error);
  if (text == NULL) return NULL;
  restore_stray_bytes(text);
  json_object *object = json_tokener_parse(text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0));
  memory_free(text);
  int found = json_object_get_int(json_object_object_get(object, "format_version"));
  if (found >= 1 && found <= version) return object;
  json_object_put(object);
  if (found > version) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has format version %d, and this Hansa reads %d", path,
              found, version);
    error_set_hint(error, "use the Hansa that wrote it, or a later one");
  } else {
    error_set(error, HANSA_DATA_ERROR, "'%s' is damaged, or Hansa did not write it", path);
  }
  return NULL;
}
