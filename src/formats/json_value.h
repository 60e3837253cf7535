/* Values as JSON, read and written against their type. docs/formats.md has the encoding. */
#ifndef HANSA_FORMATS_JSON_VALUE_H
#define HANSA_FORMATS_JSON_VALUE_H

#include <json-c/json.h>

#include "base/text.h"
#include "values/value.h"

enum { MAX_JSON_BYTES = 256 * 1024 * 1024, MAX_JSON_DEPTH = 128 };

/* The whole text must be one JSON value. `null` is NULL, and is no failure. */
bool json_parse(const char *text, size_t length, json_object **json, Error *error);
/* Gives a value of that type, or fails. */
Value *json_to_value(json_object *json, const Type *type, Error *error);
/* Both steps. */
Value *json_parse_value(const char *text, size_t length, const Type *type, Error *error);

/* Appends one line. An all-equal value needs value_spread first if its type is not all-equal. */
bool json_print_value(Value *value, const Type *type, Text *text, Error *error);

#endif
