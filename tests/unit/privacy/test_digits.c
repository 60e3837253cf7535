#include <criterion/criterion.h>
#include <math.h>

#include "base/memory.h"
#include "privacy/digits.h"

/* The sum of three float64 numbers, through their words. NaN if it is refused. */
static double sum_of(const double numbers[3]) {
  Error error = {0};
  Types *types = types_create(&error);
  const Type *type = type_scalar(types, DTYPE_FLOAT64, &error);
  uint64_t sum[5] = {0};
  cr_assert_eq(digits_count(type), COUNT_OF(sum));
  for (size_t i = 0; i < 3; i++) {
    Value *value = value_scalar(DTYPE_FLOAT64, &numbers[i], &error);
    uint64_t *words = digits_encode(value, type, &error);
    cr_assert_not_null(words, "%s", error.message);
    for (size_t word = 0; word < COUNT_OF(sum); word++) sum[word] += words[word];
    memory_free(words);
    value_release(value);
  }
  Value *total = digits_decode(sum, type, &error);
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
