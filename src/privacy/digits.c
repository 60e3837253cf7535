#include "privacy/digits.h"

#include <math.h>
#include <string.h>

enum { DIGIT_BITS = 48 };

static int digits_each(DType dtype) {
  return dtype == DTYPE_FLOAT32 ? 2 : dtype == DTYPE_FLOAT64 ? 4 : 1;
}

/* What a digit is worth, where the first is worth most. */
static double worth(int count, int digit) { return ldexp(1, DIGIT_BITS * (count / 2 - 1 - digit)); }

static bool count_words(const Type *type, size_t *count) {
  if (type_is_at(type, &placement_server)) return count_words(type->member, count);
  for (size_t i = 0; i < type->count; i++)
    if (!count_words(type->fields[i].type, count)) return false;
  if (type->kind != TYPE_TENSOR) return type->kind == TYPE_STRUCT;
  return type_is_fixed(type) && dtype_in(type->shape.dtype, DTYPES_INTEGER | DTYPES_FLOAT) &&
         !__builtin_add_overflow(
             *count, shape_elements(&type->shape) * (size_t)digits_each(type->shape.dtype), count);
}

size_t digits_count(const Type *type) {
  size_t count = 1;
  return count_words(type, &count) ? count : 0;
}

typedef struct {
  uint64_t *next, misfits;
} Encoder;

static void encode_floats(Encoder *encoder, const Value *tensor) {
  int count = digits_each(tensor->dtype);
  double worths[4] = {0};
  for (int digit = 0; digit < count; digit++) worths[digit] = worth(count, digit);
  double limit = worths[0] * ldexp(1, DIGIT_BITS);
  for (size_t i = 0; i < tensor->count; i++) {
    double rest = tensor->dtype == DTYPE_FLOAT32 ? ((const float *)tensor->data)[i]
                                                 : ((const double *)tensor->data)[i];
    if (!(fabs(rest) < limit)) rest = 0, encoder->misfits++;
    for (int digit = 0; digit < count; digit++) {
      double whole = rint(rest / worths[digit]);
      *encoder->next++ = (uint64_t)(int64_t)whole;
      rest -= whole * worths[digit];
    }
  }
}

static void encode(Encoder *encoder, const Value *value) {
  if (value->kind == VALUE_TENSOR && dtype_in(value->dtype, DTYPES_FLOAT)) {
    encode_floats(encoder, value);
    return;
  }
  for (size_t i = 0; i < value->count; i++)
    if (value->kind == VALUE_TENSOR)
      *encoder->next++ = (uint64_t)value_integer(value, i);
    else
      encode(encoder, value->items[i]);
}

uint64_t *digits_encode(const Value *value, const Type *type, Error *error) {
  uint64_t *words = memory_allocate(digits_count(type), sizeof *words, error);
  if (words == NULL) return NULL;
  Encoder encoder = {words, 0};
  encode(&encoder, value);
  *encoder.next = encoder.misfits;
  return words;
}

static Value *decode_tensor(const uint64_t **next, const Shape *shape, Error *error) {
  Value *tensor = value_tensor(shape, error);
  int count = digits_each(shape->dtype);
  size_t size = dtype_size(shape->dtype);
  double worths[4] = {0};
  for (int digit = 0; digit < count; digit++) worths[digit] = worth(count, digit);
  for (size_t i = 0; tensor != NULL && i < tensor->count; i++, *next += count) {
    double number = 0;
    for (int digit = 0; digit < count; digit++)
      number += (double)(int64_t)(*next)[digit] * worths[digit];
    if (shape->dtype == DTYPE_FLOAT32)
      ((float *)tensor->data)[i] = (float)number;
    else
      memcpy((char *)tensor->data + i * size, count > 1 ? (const void *)&number : *next, size);
  }
  return tensor;
}

static Value *decode(const uint64_t **next, const Type *type, Error *error) {
  if (type->kind == TYPE_TENSOR) return decode_tensor(next, &type->shape, error);
  if (type->kind == TYPE_FEDERATED)
    return value_all_equal(type->placement, decode(next, type->member, error), error);
  Value *value = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; value != NULL && i < type->count; i++)
    value = value_fill(value, i, decode(next, type->fields[i].type, error));
  return value;
}

Value *digits_decode(const uint64_t *words, const Type *type, Error *error) {
  if (words[digits_count(type) - 1] == 0) return decode(&words, type, error);
  error_set(error, HANSA_RUN_ERROR,
            "a site gave a secure sum a number that is not finite, or is past 2^48 in float32 or "
            "2^96 in float64");
  error_set_hint(error, "if training has diverged, lower --client-lr");
  return NULL;
}
