/* From a value to JSON text. It is written directly, since a tree takes 16 times the memory. */
#include <math.h>
#include <sodium/utils.h>
#include <string.h>

#include "formats/json_value.h"
#include "ir/print.h"
#include "types/notation.h"
#include "values/sequence.h"

static void print_base64(Text *text, String string) {
  enum { CHUNK = 3 * 64, VARIANT = sodium_base64_VARIANT_ORIGINAL };
  char encoded[sodium_base64_ENCODED_LEN(CHUNK, VARIANT)];
  text_add(text, "{\"base64\":\"");
  for (size_t at = 0; at < string.length; at += CHUNK) {
    size_t count = string.length - at < CHUNK ? string.length - at : CHUNK;
    const unsigned char *bytes = (const unsigned char *)string.bytes + at;
    text_add(text, "%s", sodium_bin2base64(encoded, sizeof encoded, bytes, count, VARIANT));
  }
  text_add(text, "\"}");
}

static void print_string(Text *text, String string) {
  if (string.length > MAX_JSON_BYTES || !text_is_utf8(string.bytes, string.length)) {
    print_base64(text, string);
    return;
  }
  json_object *json = json_object_new_string_len(string.bytes, (int)string.length);
  const char *quoted =
      json != NULL ? json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
  if (quoted != NULL) text_add_bytes(text, quoted, strlen(quoted));
  text->failed |= quoted == NULL;
  json_object_put(json);
}

static void print_real(Text *text, double number, bool single) {
  if (!isfinite(number)) text_add(text, "\"");
  text_add_real(text, number, single);
  if (!isfinite(number)) text_add(text, "\"");
}

static void print_complex(Text *text, const double parts[2], bool single) {
  text_add(text, "{\"real\":");
  print_real(text, parts[0], single);
  text_add(text, ",\"imag\":");
  print_real(text, parts[1], single);
  text_add(text, "}");
}

static const ElementStyle as_json = {{"false", "true"}, print_string, print_real, print_complex};

static bool has_room(const Text *text, Error *error) {
  if (text->count <= MAX_JSON_BYTES && !text->failed) return true;
  if (text->failed) return fail(error, HANSA_NO_MEMORY, "out of memory while writing JSON");
  error_set(error, HANSA_LIMIT_ERROR, "the value takes more than %d bytes as JSON", MAX_JSON_BYTES);
  return fail_hint(error, "give a part or a summary of it");
}

static bool print_axis(Text *text, const Value *tensor, int axis, size_t *index, Error *error) {
  if (axis == tensor->rank) {
    element_print(text, tensor, (*index)++, &as_json);
    return has_room(text, error);
  }
  text_add_bytes(text, "[", 1);
  for (int64_t i = 0; i < tensor->dims[axis]; i++) {
    if (i > 0) text_add_bytes(text, ",", 1);
    if (!print_axis(text, tensor, axis + 1, index, error)) return false;
  }
  text_add_bytes(text, "]", 1);
  return has_room(text, error);
}

static bool print_struct(Value *value, const Type *type, Text *text, Error *error) {
  bool named = type->count > 0;
  for (size_t i = 0; i < type->count; i++) named = named && type->fields[i].name != NULL;
  text_add_bytes(text, named ? "{" : "[", 1);
  for (size_t i = 0; i < type->count; i++) {
    const char *name = type->fields[i].name;
    if (i > 0) text_add_bytes(text, ",", 1);
    if (named && name != NULL) {
      print_string(text, (String){name, strlen(name)});
      text_add_bytes(text, ":", 1);
    }
    if (!json_print_value(value->items[i], type->fields[i].type, text, error)) return false;
  }
  text_add_bytes(text, named ? "}" : "]", 1);
  return has_room(text, error);
}

static bool print_member(const Value *list, size_t index, const Type *type, Text *text,
                         Error *error) {
  Value *member = value_member(list, index, error);
  bool ok = member != NULL && json_print_value(member, type->item, text, error);
  value_release(member);
  return ok;
}

static bool print_list(const Value *list, const Type *type, Text *text, Error *error) {
  text_add_bytes(text, "[", 1);
  for (size_t i = 0; i < list->count; i++) {
    if (i > 0) text_add_bytes(text, ",", 1);
    if (!print_member(list, i, type, text, error)) return false;
  }
  text_add_bytes(text, "]", 1);
  return has_room(text, error);
}

bool json_print_value(Value *value, const Type *type, Text *text, Error *error) {
  switch (type->kind) {
  case TYPE_TENSOR: return print_axis(text, value, 0, &(size_t){0}, error);
  case TYPE_STRUCT: return print_struct(value, type, text, error);
  case TYPE_SEQUENCE: {
    Value *listed = sequence_listed(value, type->member, error);
    bool ok = listed != NULL && print_list(listed, type, text, error);
    value_release(listed);
    return ok;
  }
  case TYPE_FEDERATED:
    return type->all_equal ? print_member(value, 0, type, text, error)
                           : print_list(value, type, text, error);
  case TYPE_FUNCTION:
  case TYPE_PLACEMENT: break;
  }
  return fail(error, HANSA_DATA_ERROR, "JSON holds only data, not %s", type_label(type).text);
}
