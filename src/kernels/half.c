#include "kernels/half.h"

#include <math.h>
#include <string.h>

enum { SIGN_BIT = 0x8000 };

float bfloat16_to_float(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

float float16_to_float(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size;
  if (exponent == 31)
    size = fraction == 0 ? INFINITY : NAN;
  else if (exponent == 0)
    size = (float)fraction * 0x1p-24F;
  else
    size = (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25F;
  return bits & SIGN_BIT ? -size : size;
}

static uint16_t narrow(double value, int fraction_bits) {
  int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
  int sign = signbit(value) ? SIGN_BIT : 0;
  if (isnan(value)) return (uint16_t)(sign | infinity | 1 << (fraction_bits - 1));
  int exponent = value == 0 ? -bias : ilogb(value);
  if (exponent > bias) return (uint16_t)(sign | infinity);
  if (exponent < 1 - bias) exponent = 1 - bias;
  /* The leading one, and any carry from rounding, add themselves to the exponent's field. */
  int units = (int)rint(ldexp(fabs(value), fraction_bits - exponent));
  return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + units));
}

uint16_t float16_from_double(double value) { return narrow(value, 10); }

uint16_t bfloat16_from_double(double value) { return narrow(value, 7); }
