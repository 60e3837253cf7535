#include "formats/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/json_value.h"

const char *json_text(json_object *object, bool indented, Error *error) {
  int layout = indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
  const char *text =
      json_object_to_json_string_ext(object, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
  if (text == NULL) error_set(error, HANSA_NO_MEMORY, "out of memory while writing JSON");
  return text;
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

json_object *json_read_versioned(const char *path, int version, Error *error) {
  size_t length;
  char *text = file_read(path, MAX_JSON_BYTES, &length, error);
  if (text == NULL) return NULL;
  json_object *object = json_tokener_parse(text);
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
