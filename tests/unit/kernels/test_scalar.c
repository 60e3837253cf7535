/* Expected values are Python's and NumPy's. */
#include <complex.h>

#include "kernels/elementwise.h"
#include "kernels/half.h"
#include "trial.h"

#define EXPECT(Type, dtype, function, a, b, expected)                                              \
  do {                                                                                             \
    Type left = (a), right = (b), out;                                                             \
    element_loop(ELEMENT_##function, DTYPE_##dtype)(1, &out, (const void *[]){&left, &right}, 0);  \
    cr_assert(out == (expected), #function "(" #a ", " #b ")");                                    \
  } while (0)

#define EXPECT_CAST(From, from, value, To, to, expected)                                           \
  do {                                                                                             \
    From input = (value);                                                                          \
    To out;                                                                                        \
    cast_loop(DTYPE_##from, DTYPE_##to)(1, &out, (const void *[]){&input}, 0);                     \
    cr_assert(out == (expected), #value " as " #to);                                               \
  } while (0)

Test(kernels, integers_wrap) {
  EXPECT(int32_t, INT32, ADD, INT32_MAX, 1, INT32_MIN);
  EXPECT(int64_t, INT64, SUBTRACT, INT64_MIN, 1, INT64_MAX);
  EXPECT(int64_t, INT64, MULTIPLY, INT64_MAX, 2, -2);
  EXPECT(uint16_t, UINT16, MULTIPLY, 65535, 65535, 1);
  EXPECT(int64_t, INT64, NEGATE, INT64_MIN, 0, INT64_MIN);
  EXPECT(int32_t, INT32, ABS, INT32_MIN, 0, INT32_MIN);
  EXPECT(int8_t, INT8, ABS, -5, 0, 5);
  EXPECT(uint8_t, UINT8, NEGATE, 1, 0, 255);
  EXPECT(int16_t, INT16, SIGN, -300, 0, -1);
  EXPECT(uint64_t, UINT64, MAXIMUM, UINT64_MAX, 1, UINT64_MAX);
  EXPECT(int8_t, INT8, XOR, -1, 5, -6);
}

Test(kernels, division_floors_and_never_traps) {
  EXPECT(int32_t, INT32, FLOOR_DIVIDE, -7, 2, -4);
  EXPECT(int32_t, INT32, FLOOR_DIVIDE, 7, -2, -4);
  EXPECT(int32_t, INT32, FLOOR_DIVIDE, -8, -2, 4);
  EXPECT(int32_t, INT32, MODULO, -7, 3, 2);
  EXPECT(int32_t, INT32, MODULO, 7, -3, -2);
  EXPECT(int32_t, INT32, FLOOR_DIVIDE, INT32_MIN, -1, INT32_MIN);
  EXPECT(int64_t, INT64, FLOOR_DIVIDE, INT64_MIN, -1, INT64_MIN);
  EXPECT(int64_t, INT64, MODULO, INT64_MIN, -1, 0);
  EXPECT(int64_t, INT64, FLOOR_DIVIDE, 5, 0, 0);
  EXPECT(int8_t, INT8, MODULO, 5, 0, 0);
  EXPECT(uint64_t, UINT64, FLOOR_DIVIDE, UINT64_MAX, 2, INT64_MAX);
  EXPECT(uint32_t, UINT32, FLOOR_DIVIDE, 5, 0, 0);
  EXPECT(uint32_t, UINT32, MODULO, 5, 0, 0);
  EXPECT(double, FLOAT64, FLOOR_DIVIDE, 1, 0.1, 9);
  EXPECT(double, FLOAT64, MODULO, 1, 0.1, 0.09999999999999995);
  EXPECT(double, FLOAT64, FLOOR_DIVIDE, -1, INFINITY, -1);
  EXPECT(float, FLOAT32, FLOOR_DIVIDE, -1, 0, -INFINITY);
  EXPECT(float, FLOAT32, MODULO, -5.5F, 2, 0.5F);
}

Test(kernels, complex_and_half_arithmetic) {
  EXPECT(double complex, COMPLEX128, MULTIPLY, 1 + 2 * I, 3 - I, 5 + 5 * I);
  EXPECT(float complex, COMPLEX64, DIVIDE, 4 + 2 * I, 2 * I, 1 - 2 * I);
  EXPECT(uint16_t, FLOAT16, ADD, 0x3C00, 0x4000, 0x4200);
  EXPECT(uint16_t, FLOAT16, MULTIPLY, 0x7BFF, 0x4000, 0x7C00);
  EXPECT(uint16_t, BFLOAT16, MINIMUM, 0x3F80, 0xC000, 0xC000);
}

Test(kernels, casts_saturate_floats_and_wrap_integers) {
  EXPECT_CAST(float, FLOAT32, 3e9F, int32_t, INT32, INT32_MAX);
  EXPECT_CAST(float, FLOAT32, -INFINITY, int64_t, INT64, INT64_MIN);
  EXPECT_CAST(double, FLOAT64, 0x1p63, int64_t, INT64, INT64_MAX);
  EXPECT_CAST(double, FLOAT64, 0x1p63, uint64_t, UINT64, UINT64_C(1) << 63);
  EXPECT_CAST(double, FLOAT64, NAN, int32_t, INT32, 0);
  EXPECT_CAST(double, FLOAT64, NAN, uint8_t, UINT8, 0);
  EXPECT_CAST(double, FLOAT64, NAN, uint8_t, BOOL, 1);
  EXPECT_CAST(float, FLOAT32, -2.9F, int8_t, INT8, -2);
  EXPECT_CAST(float, FLOAT32, -2.9F, uint32_t, UINT32, 0);
  EXPECT_CAST(int32_t, INT32, 300, uint8_t, UINT8, 44);
  EXPECT_CAST(int32_t, INT32, 256, uint8_t, BOOL, 1);
  EXPECT_CAST(int8_t, INT8, -1, uint64_t, UINT64, UINT64_MAX);
  EXPECT_CAST(uint64_t, UINT64, UINT64_MAX, float, FLOAT32, 0x1p64F);
  EXPECT_CAST(float complex, COMPLEX64, 2 + 3 * I, int32_t, INT32, 2);
  EXPECT_CAST(float complex, COMPLEX64, 3 * I, uint8_t, BOOL, 1);
  cr_assert_null(cast_loop(DTYPE_STRING, DTYPE_INT32));
}

static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(double), int infinity) {
  for (int bits = 0; bits + 1 < infinity; bits++) {
    double value = widen((uint16_t)bits), middle = (value + widen((uint16_t)(bits + 1))) / 2;
    if (narrow(value) != bits || narrow(-value) != (bits | 0x8000) ||
        narrow(middle) != bits + bits % 2 || narrow(nextafter(middle, 0)) != bits ||
        narrow(nextafter(middle, INFINITY)) != bits + 1)
      cr_assert_fail("wrong near %#x", bits);
  }
  cr_assert(narrow(1e300) == infinity && narrow(INFINITY) == infinity);
  cr_assert(isnan(widen(narrow(NAN))));
}

Test(kernels, halves_round_once_to_even) {
  cr_assert(float16_to_float(0x3555) == 0.333251953125F && float16_to_float(1) == 0x1p-24F);
  cr_assert(float16_from_double(65519.9) == 0x7BFF && float16_from_double(65520) == 0x7C00);
  cr_assert(bfloat16_to_float(0x4049) == 3.140625F);
  check_rounding(float16_to_float, float16_from_double, 0x7C00);
  check_rounding(bfloat16_to_float, bfloat16_from_double, 0x7F80);
}

Test(kernels, strings_compare_and_select) {
  String words[] = {{"a\0b", 3}, {"a\0c", 3}, {NULL, 0}}, other = {"a\0c", 3}, chosen[3];
  uint8_t same[3];
  element_loop(ELEMENT_EQUAL, DTYPE_STRING)(3, same, (const void *[]){words, &other}, 2);
  cr_assert_arr_eq(same, ((uint8_t[]){0, 1, 0}), 3);
  element_loop(ELEMENT_SELECT, DTYPE_STRING)(3, chosen, (const void *[]){same, words, words}, 2);
  cr_assert(chosen[1].bytes == words[0].bytes && chosen[2].length == 0);
}
