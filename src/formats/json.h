/* Building, reading and saving json-c trees, with every failure checked. */
#ifndef HANSA_FORMATS_JSON_H
#define HANSA_FORMATS_JSON_H

#include <json-c/json.h>

#include "base/text.h"

/* Adds a new value to an object or, with no key, to an array, and returns it. The parent owns it
   from then on. A NULL parent or value stands for an allocation that failed, so calls nest. */
static inline json_object *json_attach(json_object *parent, const char *key, json_object *value,
                                       Error *error) {
  if (parent != NULL && value != NULL &&
      (key != NULL ? json_object_object_add(parent, key, value)
                   : json_object_array_add(parent, value)) == 0)
    return value;
  json_object_put(value);
  error_set(error, HANSA_NO_MEMORY, "out of memory while building JSON");
  return NULL;
}

static inline bool json_attach_text(json_object *parent, const char *key, const char *text,
                                    Error *error) {
  return json_attach(parent, key, json_object_new_string(text), error) != NULL;
}

static inline bool json_attach_flag(json_object *parent, const char *key, bool flag, Error *error) {
  return json_attach(parent, key, json_object_new_boolean(flag), error) != NULL;
}

static inline bool json_attach_texts(json_object *parent, const char *key, const char *const *texts,
                                     size_t count, Error *error) {
  json_object *array = json_attach(parent, key, json_object_new_array(), error);
  for (size_t i = 0; i < count; i++)
    if (!json_attach_text(array, NULL, texts[i], error)) return false;
  return array != NULL;
}

static inline bool json_attach_integers(json_object *parent, const char *key,
                                        const int64_t *integers, size_t count, Error *error) {
  json_object *array = json_attach(parent, key, json_object_new_array(), error);
  for (size_t i = 0; i < count; i++)
    if (json_attach(array, NULL, json_object_new_int64(integers[i]), error) == NULL) return false;
  return array != NULL;
}

/* For arena_adopt. */
static inline void json_release(void *object) { json_object_put(object); }

/* The same as json_attach_text, for text that it then empties. */
bool json_attach_built(json_object *parent, const char *key, Text *text, Error *error);
/* Written with no more digits than it needs, or as null if it is not finite. */
bool json_attach_number(json_object *parent, const char *key, double value, Error *error);

/* The member's text, or "" if there is none. */
const char *json_member_text(const json_object *object, const char *key);
/* False if there is none. */
bool json_member_flag(const json_object *object, const char *key);
/* The number, or NaN if it is null, absent or anything else. */
double json_number(const json_object *value);
double json_member_number(const json_object *object, const char *key);
/* NULL if it has none, or is not an object. Each member has the `next`. */
struct lh_entry *json_first_member(const json_object *object);
/* These two accept anything, and take it for an empty array. */
size_t json_count(const json_object *array);
json_object *json_item(const json_object *array, size_t index);

/* Owned by the object. It is UTF-8, even if a string in the object is not. */
const char *json_text(json_object *object, bool indented, Error *error);
/* Replaces the file atomically. */
bool json_write_file(const char *path, json_object *object, Error *error);
/* The same, so that only its owner can read it. */
bool json_write_secret(const char *path, json_object *object, Error *error);
/* Starts one of our own files. NULL after a failure. */
json_object *json_new_versioned(int version, Error *error);
/* One of our own files, whose "format_version" is from 1 to that. For json_object_put. */
json_object *json_read_versioned(const char *path, int version, Error *error);

#endif
