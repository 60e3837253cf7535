/* Parses the numerals that programs write, eight digits at a time and with no branch for each. It
 * gives just what number_parse_shape does, to which it leaves all other texts. */
#ifndef HANSA_DATA_CELLS_PLAIN_NUMERAL_H
#define HANSA_DATA_CELLS_PLAIN_NUMERAL_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"
#include "data/cells/quotient.h"

/* It may read this many bytes from the text's NUL on. */
enum { PLAIN_NUMERAL_SLACK_BYTES = 8 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are read as words");

/* Appends up to eight digits to the number, and gives how many there were. */
static inline size_t plain_numeral_take(const char *at, uint64_t *digits) {
  static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  uint64_t word;
  memcpy(&word, at, sizeof word);
  word ^= UINT64_C(0x3030303030303030);
  uint64_t others = ((word + UINT64_C(0x7676767676767676)) | word) & UINT64_C(0x8080808080808080);
  size_t count = others != 0 ? (size_t)__builtin_ctzll(others) / 8 : 8;
  /* Two shifts, as one of 64 bits is undefined. Pairs of digits join, then fours, then all. */
  word = word << (32 - 4 * count) << (32 - 4 * count);
  word = (word * (10 * 0x100 + 1)) >> 8 & UINT64_C(0x00FF00FF00FF00FF);
  word = (word * (100 * 0x10000 + 1)) >> 16 & UINT64_C(0x0000FFFF0000FFFF);
  *digits = *digits * scales[count] + ((word * (10000 * UINT64_C(0x100000000) + 1)) >> 32);
  return count;
}

static inline __attribute__((always_inline)) unsigned plain_numeral_parse(const char *text,
                                                                          double *number) {
  static const double signs[] = {1, -1};
  bool is_negative = *text == '-';
  const char *start = text + is_negative;
  uint64_t digits = 0;
  size_t whole = plain_numeral_take(start, &digits), decimals = 0;
  const char *end = start + whole;
  DecimalMark mark = MARK_NONE;
  if (*end == '.' || *end == ',') {
    bool is_comma = *end++ == ',';
    decimals = plain_numeral_take(end, &digits);
    if (decimals == 8) decimals += plain_numeral_take(end + 8, &digits);
    if (decimals == 16) decimals += plain_numeral_take(end + 16, &digits);
    bool is_in_doubt = (decimals == 3) & (whole <= 3) & (*start != '0');
    mark = MARK_POINT + is_comma + is_in_doubt * (MARK_PERHAPS_POINT - MARK_POINT);
    end += decimals;
  }
  /* 63 bits hold any 18 digits. A fraction may start with zeros besides. */
  size_t zeros = decimals > 17 && whole == 1 && *start == '0' ? 1 + strspn(start + 2, "0") : 0;
  bool is_other = (whole + decimals > 18 + zeros) | (whole == 0) | (*end != '\0') |
                  ((*text == '0') & (whole > 1));
  if (!is_other && decimals <= MAX_EXACT_POWER) {
    *number = (double)(int64_t)digits / (exact_powers_of_ten[decimals] * signs[is_negative]);
    if (whole + decimals <= DBL_DIG || digits == 0 || quotient_correct(digits, decimals, number))
      return numeral_shape(mark, end[-1]);
  }
  double other = 0;
  unsigned shape = number_parse_shape(text, &other);
  return *number = other, shape;
}

#endif
