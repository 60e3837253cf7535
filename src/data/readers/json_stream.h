/* Walks through JSON text of any size, a value at a time. */
#ifndef HANSA_DATA_READERS_JSON_STREAM_H
#define HANSA_DATA_READERS_JSON_STREAM_H

#include <json-c/json.h>

#include "base/text.h"
#include "data/readers/stream.h"

typedef struct {
  const char *layout, *cure; /* for errors: what the file should be, and what that means */
  TextStream text;
  size_t offset, line;
  json_tokener *tokener;
} JsonStream;

/* Takes over the bytes, as text_stream_start does. Close the stream even if this fails. */
bool json_stream_start(JsonStream *json, Stream bytes, const char *encoding, const char *layout,
                       const char *cure, Error *error);
void json_stream_close(JsonStream *json);
/* Names the file and the line, and gives false. */
bool json_stream_refuse(const JsonStream *json, const char *fault, Error *error);

/* Passes over spaces, and gives the next character, which is NUL at the end. */
bool json_stream_peek(JsonStream *json, char *next, Error *error);
/* Takes that character, which must be among those allowed. */
bool json_stream_take(JsonStream *json, const char *allowed, char *taken, Error *error);
/* Takes a whole value, for json_object_put. JSON's null is NULL. */
bool json_stream_take_value(JsonStream *json, json_object **value, Error *error);
/* Each adds to the text: a string's contents, or a number or a literal as it is written. A value
 * of more than `limit` bytes is refused. */
bool json_stream_take_string(JsonStream *json, size_t limit, Text *text, Error *error);
bool json_stream_take_word(JsonStream *json, size_t limit, Text *text, Error *error);

/* Takes the member's value. */
typedef bool JsonMemberReader(void *context, const char *key, Error *error);
bool json_stream_take_object(JsonStream *json, JsonMemberReader *take_member, void *context,
                             Error *error);

#endif
