#include "privacy/digits.h"

#include <math.h>
#include <string.h>

enum { DIGIT_BITS = 48 };

static int digits_each(DType dtype) { return dtype == DTYPE_FLOAT32 ? 2 : 4; }

/* What a digit is worth, where the first is worth most. */
static double worth(int count, int digit) { return ldexp(1, DIGIT_BITS * (count / 2 - 1 - digit)); }

/* Which of a layout's counts it belongs to. */
static size_t size_class(DType dtype) {
  return dtype_in(dtype, DTYPES_FLOAT) ? 0 : (size_t)__builtin_ctzl(8 / dtype_size(dtype));
}

static size_t bytes_each(DType dtype) {
  return dtype_in(dtype, DTYPES_FLOAT) ? (size_t)digits_each(dtype) * sizeof(uint64_t)
                                       : dtype_size(dtype);
}

static bool count_bytes(const Type *type, size_t bytes[WORD_SIZES]) {
  if (type_is_at(type, &placement_server)) return count_bytes(type->member, bytes);
  for (size_t i = 0; i < type->count; i++)
    if (!count_bytes(type->fields[i].type, bytes)) return false;
  if (type->kind != TYPE_TENSOR) return type->kind == TYPE_STRUCT;
  DType dtype = type->shape.dtype;
  size_t own;
  return type_is_fixed(type) && dtype_in(dtype, DTYPES_INTEGER | DTYPES_FLOAT) &&
         !__builtin_mul_overflow(shape_elements(&type->shape), bytes_each(dtype), &own) &&
         !__builtin_add_overflow(bytes[size_class(dtype)], own, &bytes[size_class(dtype)]);
}

bool digits_lay_out(const Type *type, WordLayout *layout) {
  size_t bytes[WORD_SIZES] = {sizeof(uint64_t)};
  if (!count_bytes(type, bytes)) return false;
  for (size_t i = 0; i < WORD_SIZES; i++)
    layout->counts[i] = bytes[i] / sizeof(uint64_t) + (bytes[i] % sizeof(uint64_t) != 0);
  return true;
}

/* How many bytes from the start the next integer of each size lies. */
typedef struct {
  size_t next[WORD_SIZES];
} Places;

static Places first_places(const WordLayout *layout) {
  Places places = {{sizeof(uint64_t)}};
  for (size_t i = 1, words = 0; i < WORD_SIZES; i++)
    places.next[i] = (words += layout->counts[i - 1]) * sizeof(uint64_t);
  return places;
}

static size_t take_place(Places *places, const Value *tensor) {
  size_t *next = &places->next[size_class(tensor->dtype)], at = *next;
  *next += tensor->count * bytes_each(tensor->dtype);
  return at;
}

/* Gives the number that do not fit. */
static uint64_t encode_floats(const Value *tensor, uint64_t *next) {
  int count = digits_each(tensor->dtype);
  double worths[4] = {0};
  for (int digit = 0; digit < count; digit++) worths[digit] = worth(count, digit);
  double limit = worths[0] * ldexp(1, DIGIT_BITS);
  uint64_t misfits = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    double rest = tensor->dtype == DTYPE_FLOAT32 ? ((const float *)tensor->data)[i]
                                                 : ((const double *)tensor->data)[i];
    if (!(fabs(rest) < limit)) rest = 0, misfits++;
    for (int digit = 0; digit < count; digit++) {
      double whole = rint(rest / worths[digit]);
      *next++ = (uint64_t)(int64_t)whole;
      rest -= whole * worths[digit];
    }
  }
  return misfits;
}

static void encode(const Value *value, Places *places, uint64_t *words) {
  for (size_t i = 0; value->kind != VALUE_TENSOR && i < value->count; i++)
    encode(value->items[i], places, words);
  if (value->kind != VALUE_TENSOR || value->count == 0) return;
  size_t at = take_place(places, value);
  if (dtype_in(value->dtype, DTYPES_FLOAT))
    words[0] += encode_floats(value, words + at / sizeof *words);
  else
    memcpy((char *)words + at, value->data, value->count * dtype_size(value->dtype));
}

uint64_t *digits_encode(const Value *value, const WordLayout *layout, Error *error) {
  uint64_t *words = memory_allocate(words_count(layout), sizeof *words, error);
  Places places = first_places(layout);
  if (words != NULL) encode(value, &places, words);
  return words;
}

static void decode_floats(const uint64_t *next, Value *tensor) {
  int count = digits_each(tensor->dtype);
  double worths[4] = {0};
  for (int digit = 0; digit < count; digit++) worths[digit] = worth(count, digit);
  for (size_t i = 0; i < tensor->count; i++) {
    double number = 0;
    for (int digit = 0; digit < count; digit++) number += (double)(int64_t)*next++ * worths[digit];
    if (tensor->dtype == DTYPE_FLOAT32)
      ((float *)tensor->data)[i] = (float)number;
    else
      ((double *)tensor->data)[i] = number;
  }
}

static Value *decode_tensor(const uint64_t *words, Places *places, const Shape *shape,
                            Error *error) {
  Value *tensor = value_tensor(shape, error);
  if (tensor == NULL || tensor->count == 0) return tensor;
  size_t at = take_place(places, tensor);
  if (dtype_in(shape->dtype, DTYPES_FLOAT))
    decode_floats(words + at / sizeof *words, tensor);
  else
    memcpy(tensor->data, (const char *)words + at, shape_bytes(shape));
  return tensor;
}

static Value *decode(const uint64_t *words, Places *places, const Type *type, Error *error) {
  if (type->kind == TYPE_TENSOR) return decode_tensor(words, places, &type->shape, error);
  if (type->kind == TYPE_FEDERATED)
    return value_all_equal(type->placement, decode(words, places, type->member, error), error);
  Value *value = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; value != NULL && i < type->count; i++)
    value = value_fill(value, i, decode(words, places, type->fields[i].type, error));
  return value;
}

Value *digits_decode(const uint64_t *words, const Type *type, const WordLayout *layout,
                     Error *error) {
  Places places = first_places(layout);
  if (words[0] == 0) return decode(words, &places, type, error);
  error_set(error, HANSA_RUN_ERROR,
            "a site gave a secure sum a number that is not finite, or is past 2^48 in float32 or "
            "2^96 in float64");
  error_set_hint(error, "if training has diverged, lower --client-lr");
  return NULL;
}
