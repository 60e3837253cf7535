#include <criterion/criterion.h>
#include <math.h>

#include "base/memory.h"
#include "privacy/digits.h"
#include "types/notation.h"

/* The sum of three float64 numbers, through their words. NaN if it is refused. */
static double sum_of(const double numbers[3]) {
  Error error = {0};
  Types *types = types_create(&error);
  const Type *type = type_scalar(types, DTYPE_FLOAT64, &error);
  uint64_t sum[5] = {0};
  WordLayout layout;
  cr_assert(digits_lay_out(type, &layout));
  cr_assert_eq(words_count(&layout), COUNT_OF(sum));
  for (size_t i = 0; i < 3; i++) {
    Value *value = value_scalar(DTYPE_FLOAT64, &numbers[i], &error);
    uint64_t *words = digits_encode(value, &layout, &error);
    cr_assert_not_null(words, "%s", error.message);
    for (size_t word = 0; word < COUNT_OF(sum); word++) sum[word] += words[word];
    memory_free(words);
    value_release(value);
  }
  Value *total = digits_decode(sum, type, &layout, &error);
  double found = total != NULL ? *(const double *)total->data : NAN;
  value_release(total);
  types_destroy(types);
  return found;
}

Test(digits, add_without_cancellation) {
  cr_assert_eq(sum_of((double[]){1.5, -4, 0.25}), -2.25);
  cr_assert_eq(sum_of((double[]){0x1p90, 0x1p-90, -0x1p90}), 0x1p-90);
}

Test(digits, refuse_what_does_not_fit) {
  cr_assert(isnan(sum_of((double[]){1, 1e40, -1e40})));
  cr_assert(isnan(sum_of((double[]){1, INFINITY, 2})));
}

Test(digits, of_integers_keep_their_size_and_wrap_alone) {
  Error error = {0};
  Types *types = types_create(&error);
  const Type *type = type_parse(types, "<int8[3],int32[3],uint16[2],int64>", &error);
  WordLayout layout;
  cr_assert(digits_lay_out(type, &layout));
  cr_assert_arr_eq(layout.counts, ((size_t[]){2, 2, 1, 1}), sizeof layout.counts);
  Value *value = value_tuple(
      &error, value_tensor_copy(&(Shape){DTYPE_INT8, 1, {3}}, (int8_t[]){-1, 100, 0}, &error),
      value_tensor_copy(&(Shape){DTYPE_INT32, 1, {3}}, (int32_t[]){INT32_MIN, 0, -7}, &error),
      value_tensor_copy(&(Shape){DTYPE_UINT16, 1, {2}}, (uint16_t[]){65535, 1}, &error),
      value_scalar(DTYPE_INT64, &(int64_t){-3}, &error));
  uint64_t *own = digits_encode(value, &layout, &error), sum[6] = {0};
  const unsigned char key[SECRET_KEY_BYTES] = {1};
  words_add_stream(&layout, sum, key, true);
  words_add(&layout, sum, own);
  words_add(&layout, sum, own);
  words_add_stream(&layout, sum, key, false);
  Value *twice = digits_decode(sum, type, &layout, &error);
  cr_assert_not_null(twice, "%s", error.message);
  cr_assert_arr_eq(twice->items[0]->data, ((int8_t[]){-2, -56, 0}), 3);
  cr_assert_arr_eq(twice->items[1]->data, ((int32_t[]){0, 0, -14}), 12);
  cr_assert_arr_eq(twice->items[2]->data, ((uint16_t[]){65534, 2}), 4);
  cr_assert_eq(value_integer(twice->items[3], 0), -6);
  memory_free(own);
  value_release(twice);
  value_release(value);
  types_destroy(types);
}
