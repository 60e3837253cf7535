/* From a JSON tree to a value. */
#include <math.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "base/suggest.h"
#include "formats/json_value.h"
#include "kernels/elementwise.h"
#include "types/notation.h"

static bool is_array(json_object *json) { return json_object_is_type(json, json_type_array); }

static bool mismatch(json_object *json, const char *wanted, const char *type, Error *error) {
  const char *found = "an object";
  if (is_array(json))
    return fail(error, HANSA_DATA_ERROR, "expected %s for %s, found an array of %zu", wanted, type,
                json_object_array_length(json));
  if (json_object_is_type(json, json_type_string))
    found = "a string";
  else if (!json_object_is_type(json, json_type_object))
    found = json_object_to_json_string(json);
  return fail(error, HANSA_DATA_ERROR, "expected %s for %s, found %.40s", wanted, type, found);
}

/* The member of an object that has exactly `count`. */
static json_object *member_of(json_object *json, const char *key, int count) {
  bool fits =
      json_object_is_type(json, json_type_object) && json_object_object_length(json) == count;
  return fits ? json_object_object_get(json, key) : NULL;
}

static bool read_real(json_object *json, double *number) {
  if (json_object_is_type(json, json_type_int) || json_object_is_type(json, json_type_double)) {
    *number = json_object_get_double(json);
    return isfinite(*number);
  }
  const char *word =
      json_object_is_type(json, json_type_string) ? json_object_get_string(json) : "";
  *number = strcmp(word, "inf") == 0 ? INFINITY : strcmp(word, "-inf") == 0 ? -INFINITY : NAN;
  return isinf(*number) || strcmp(word, "nan") == 0;
}

static bool read_inexact(json_object *json, DType dtype, void *out, Error *error) {
  double parts[2] = {0}, stored[2];
  bool complex = dtype_in(dtype, DTYPES_COMPLEX);
  bool read = complex && json_object_is_type(json, json_type_object)
                  ? read_real(member_of(json, "real", 2), &parts[0]) &&
                        read_real(member_of(json, "imag", 2), &parts[1])
                  : read_real(json, &parts[0]);
  if (!read)
    return mismatch(json,
                    complex ? "a number or {\"real\": x, \"imag\": y}"
                            : "a number, \"nan\", \"inf\" or \"-inf\"",
                    dtype_name(dtype), error);
  cast_loop(DTYPE_COMPLEX128, dtype)(1, out, (const void *[]){parts}, 0);
  cast_loop(dtype, DTYPE_COMPLEX128)(1, stored, (const void *[]){out}, 0);
  if ((isinf(stored[0]) && !isinf(parts[0])) || (isinf(stored[1]) && !isinf(parts[1])))
    return mismatch(json, "a number in range", dtype_name(dtype), error);
  return true;
}

static bool read_integer(json_object *json, DType dtype, void *out, Error *error) {
  double real = json_object_get_double(json);
  /* Programs that hold every number as a double write 3 as 3.0. */
  bool whole =
      json_object_is_type(json, json_type_int) ||
      (json_object_is_type(json, json_type_double) && fabs(real) < 0x1p53 && real == floor(real));
  if (!whole) return mismatch(json, "a whole number", dtype_name(dtype), error);
  bool negative = real < 0, is_signed = dtype_in(dtype, DTYPES_SIGNED);
  uint64_t bits = negative ? (uint64_t)json_object_get_int64(json) : json_object_get_uint64(json);
  size_t width = 8 * dtype_size(dtype) - is_signed;
  if (negative ? !is_signed || ~bits >> width != 0 : width < 64 && bits >> width != 0)
    return mismatch(json, "a number in range", dtype_name(dtype), error);
  cast_loop(DTYPE_UINT64, dtype)(1, out, (const void *[]){&bits}, 0);
  return true;
}

typedef struct {
  const Type *type;
  Shape shape;
  char *out;     /* NULL while only the shape is being checked */
  Arena decoded; /* strings that were written in base64 */
  Error *error;
} Filling;

static bool read_string(Filling *filling, json_object *json, String *out) {
  json_object *encoded = member_of(json, "base64", 1), *source = encoded != NULL ? encoded : json;
  if (!json_object_is_type(source, json_type_string))
    return mismatch(json, "a string", "str", filling->error);
  String text = {json_object_get_string(source), (size_t)json_object_get_string_len(source)};
  *out = text;
  if (encoded == NULL) return true;
  unsigned char *bytes = arena_allocate(&filling->decoded, text.length + 1, 1, filling->error);
  if (bytes == NULL) return false;
  out->bytes = (const char *)bytes;
  return sodium_base642bin(bytes, text.length, text.bytes, text.length, NULL, &out->length, NULL,
                           sodium_base64_VARIANT_ORIGINAL) == 0 ||
         fail(filling->error, HANSA_DATA_ERROR, "'%.40s' is not base64", text.bytes);
}

static bool read_element(Filling *filling, json_object *json) {
  DType dtype = filling->shape.dtype;
  void *out = filling->out;
  filling->out += dtype_size(dtype);
  if (dtype == DTYPE_STRING) return read_string(filling, json, out);
  if (dtype_in(dtype, DTYPES_INTEGER)) return read_integer(json, dtype, out, filling->error);
  if (dtype != DTYPE_BOOL) return read_inexact(json, dtype, out, filling->error);
  *(uint8_t *)out = json_object_get_boolean(json) != 0;
  return json_object_is_type(json, json_type_boolean) ||
         mismatch(json, "true or false", "bool", filling->error);
}

static bool fill(Filling *filling, json_object *json, int axis) {
  if (axis == filling->shape.rank) return filling->out == NULL || read_element(filling, json);
  size_t size = (size_t)filling->shape.dims[axis];
  if (!is_array(json) || json_object_array_length(json) != size) {
    char wanted[64] = "an array";
    if (is_array(json))
      snprintf(wanted, sizeof wanted, "an array of %zu along axis %d", size, axis);
    return mismatch(json, wanted, type_label(filling->type).text, filling->error);
  }
  for (size_t i = 0; i < size; i++)
    if (!fill(filling, json_object_array_get_idx(json, i), axis + 1))
      return fail_note(filling->error, "at index %zu", i);
  return true;
}

/* The first array along each axis gives what the type leaves open. */
static Shape shape_of(json_object *json, const Shape *declared) {
  Shape shape = {.dtype = declared->dtype};
  bool ranked = declared->rank != UNKNOWN;
  for (; ranked ? shape.rank < declared->rank : is_array(json) && shape.rank < MAX_RANK;
       shape.rank++) {
    int64_t size = is_array(json) ? (int64_t)json_object_array_length(json) : 0;
    bool known = ranked && declared->dims[shape.rank] != UNKNOWN;
    shape.dims[shape.rank] = known ? declared->dims[shape.rank] : size;
    json = size > 0 ? json_object_array_get_idx(json, 0) : NULL;
  }
  return shape;
}

static Value *read_tensor(json_object *json, const Type *type, Error *error) {
  Filling filling = {.type = type, .shape = shape_of(json, &type->shape), .error = error};
  /* Checked before anything is allocated, since ragged arrays may claim any size. */
  if (!fill(&filling, json, 0) || !shape_check(&filling.shape, error)) return NULL;
  Value *draft = value_tensor(&filling.shape, error), *tensor = NULL;
  if (draft == NULL) return NULL;
  filling.out = draft->data;
  if (fill(&filling, json, 0))
    tensor = draft->dtype == DTYPE_STRING ? value_tensor_copy(&filling.shape, draft->data, error)
                                          : value_retain(draft);
  arena_destroy(&filling.decoded);
  value_release(draft);
  return tensor;
}

static bool check_keys(json_object *json, const Type *type, Error *error) {
  size_t present = 0;
  for (size_t i = 0; i < type->count; i++) {
    const char *name = type->fields[i].name;
    if (name == NULL) return mismatch(json, "an array", type_label(type).text, error);
    present += json_object_object_get_ex(json, name, NULL) != 0;
  }
  if (present == (size_t)json_object_object_length(json)) return true;
  struct json_object_iterator key = json_object_iter_begin(json);
  while (type_find_field(type, json_object_iter_peek_name(&key)) < type->count)
    json_object_iter_next(&key);
  Suggestion suggestion = {.typed = json_object_iter_peek_name(&key)};
  for (size_t i = 0; i < type->count; i++) suggestion_offer(&suggestion, type->fields[i].name);
  error_set(error, HANSA_DATA_ERROR, "%s has no field '%s'", type_label(type).text,
            suggestion.typed);
  if (suggestion.best != NULL) error_set_hint(error, "did you mean '%s'?", suggestion.best);
  return false;
}

static Value *read_field(json_object *json, const Type *type, size_t index, Error *error) {
  const Field *field = &type->fields[index];
  json_object *part = is_array(json) ? json_object_array_get_idx(json, index) : NULL;
  if (!is_array(json) && !json_object_object_get_ex(json, field->name, &part)) {
    error_set(error, HANSA_DATA_ERROR, "the field '%s' of %s is missing", field->name,
              type_label(type).text);
    return NULL;
  }
  Value *value = json_to_value(part, field->type, error);
  if (value == NULL && field->name != NULL) error_add_note(error, "in field '%s'", field->name);
  if (value == NULL && field->name == NULL) error_add_note(error, "in field %zu", index);
  return value;
}

static Value *read_struct(json_object *json, const Type *type, Error *error) {
  bool fits = json_object_is_type(json, json_type_object)
                  ? check_keys(json, type, error)
                  : (is_array(json) && json_object_array_length(json) == type->count) ||
                        mismatch(json, "one item for each field", type_label(type).text, error);
  Value *value = fits ? value_container(VALUE_STRUCT, type->count, error) : NULL;
  for (size_t i = 0; value != NULL && i < type->count; i++) {
    if ((value->items[i] = read_field(json, type, i, error)) != NULL) continue;
    value_release(value);
    value = NULL;
  }
  return value;
}

static Value *read_list(json_object *json, const Type *type, Error *error) {
  bool sequence = type->kind == TYPE_SEQUENCE;
  if (!is_array(json)) {
    mismatch(json, sequence ? "an array of elements" : "an array with each participant's member",
             type_label(type).text, error);
    return NULL;
  }
  size_t count = json_object_array_length(json);
  Value *list = sequence ? value_container(VALUE_SEQUENCE, count, error)
                         : value_federated(type->placement, count, error);
  for (size_t i = 0; list != NULL && i < count; i++) {
    list->items[i] = json_to_value(json_object_array_get_idx(json, i), type->item, error);
    if (list->items[i] != NULL) continue;
    error_add_note(error, "in %s %zu", sequence ? "element" : "member", i);
    value_release(list);
    list = NULL;
  }
  return list;
}

Value *json_to_value(json_object *json, const Type *type, Error *error) {
  switch (type->kind) {
  case TYPE_TENSOR: return read_tensor(json, type, error);
  case TYPE_STRUCT: return read_struct(json, type, error);
  case TYPE_SEQUENCE: return read_list(json, type, error);
  case TYPE_FEDERATED:
    if (!type->all_equal) return read_list(json, type, error);
    return value_all_equal(type->placement, json_to_value(json, type->member, error), error);
  case TYPE_FUNCTION:
  case TYPE_PLACEMENT: break;
  }
  error_set(error, HANSA_DATA_ERROR, "JSON holds only data, not %s", type_label(type).text);
  return NULL;
}
