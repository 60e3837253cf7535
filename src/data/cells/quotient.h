/* Rounds a numeral of 16 to 19 digits as strtod does, in a few instructions. Programs write that
 * many for a float64. */
#ifndef HANSA_DATA_CELLS_QUOTIENT_H
#define HANSA_DATA_CELLS_QUOTIENT_H

#include <stdint.h>
#include <string.h>

#include "data/cells/number.h"

/* `quotient` is the digits, rounded to a double, over ten to the `decimals`, which is exact. So it
 * is the nearest double or a neighbour, and the remainder tells which. Gives false in the rare
 * cases that this does not settle. */
static inline bool quotient_correct(uint64_t digits, size_t decimals, double *quotient) {
  /* clang-format off */
  static const uint64_t powers_of_five[MAX_EXACT_POWER + 1] = {
      1, 5, 25, 125, 625, 3125, 15625, 78125, 390625, 1953125, 9765625, 48828125, 244140625,
      1220703125, 6103515625, 30517578125, 152587890625, 762939453125, 3814697265625,
      19073486328125, 95367431640625, 476837158203125, 2384185791015625};
  /* clang-format on */
  enum { FRACTION_BITS = 52, EXPONENT_MASK = 0x7FF, EXPONENT_OF_WHOLES = 1075 };
  const uint64_t first_bit = UINT64_C(1) << FRACTION_BITS;
  uint64_t bits, divisor = powers_of_five[decimals];
  memcpy(&bits, quotient, sizeof bits);
  uint64_t fraction = bits & (first_bit - 1),
           shift = EXPONENT_OF_WHOLES - (bits >> FRACTION_BITS & EXPONENT_MASK) - decimals;
  /* The products overflow, but their difference is small. The divisor is odd, so there is no tie.
   */
  int64_t twice_left = (int64_t)(2 * ((digits << shift % 64) - (first_bit + fraction) * divisor));
  bits += (uint64_t)((twice_left > (int64_t)divisor) - (twice_left < -(int64_t)divisor));
  memcpy(quotient, &bits, sizeof bits);
  /* Doubles lie twice as close below a power of two. */
  return shift < 64 && (fraction != 0 || twice_left >= 0);
}

#endif
