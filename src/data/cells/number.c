#include "data/cells/number.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/text.h"
#include "data/cells/quotient.h"

enum { MAX_EXPONENT = 9999, KEPT_DIGITS = 19 };

const double exact_powers_of_ten[MAX_EXACT_POWER + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static const char typographic_minus[] = "\u2212";

/* A number is `digits` times ten to the `exponent`. Those past KEPT_DIGITS are dropped. */
typedef struct {
  uint64_t digits;
  int exponent;
  bool has_dropped;
} Decimal;

static inline const char *add_digits(const char *at, bool fraction, Decimal *decimal) {
  const char *first = at;
  uint64_t digits = decimal->digits;
  for (; is_digit(*at) && digits < UINT64_C(1000000000000000000); at++)
    digits = digits * 10 + (uint64_t)(*at - '0');
  int exponent = decimal->exponent - (fraction ? (int)(at - first) : 0);
  *decimal = (Decimal){digits, exponent, decimal->has_dropped || is_digit(*at)};
  for (; is_digit(*at); at++) decimal->exponent += !fraction;
  return at;
}

static bool is_group(const char *at, char separator) {
  return at[0] == separator && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3]) &&
         !is_digit(at[4]);
}

/* Reads what follows the first digits: groups of thousands, a fraction, or both. */
static inline __attribute__((always_inline)) const char *
add_marked(const char *at, bool may_group, Decimal *decimal, DecimalMark *mark) {
  char first = *at, other = first == '.' ? ',' : '.';
  bool grouped = may_group && is_group(at, first);
  if (!grouped || (at[4] != first && at[4] != other)) {
    *mark = first == '.' ? MARK_POINT : MARK_COMMA;
    if (grouped && at[4] == '\0') *mark = first == '.' ? MARK_PERHAPS_POINT : MARK_PERHAPS_COMMA;
    return add_digits(at + 1, true, decimal);
  }
  while (is_group(at, first)) at = add_digits(at + 1, false, decimal);
  *mark = other == '.' ? MARK_POINT : MARK_COMMA;
  return *at == other ? add_digits(at + 1, true, decimal) : at;
}

static const char *add_exponent(const char *at, Decimal *decimal) {
  const char *digit = at + 1 + (at[1] == '-' || at[1] == '+');
  if (!is_digit(*digit)) return at;
  int exponent = 0;
  for (; is_digit(*digit); digit++)
    if (exponent < MAX_EXPONENT) exponent = exponent * 10 + (*digit - '0');
  decimal->exponent += at[1] == '-' ? -exponent : exponent;
  return digit;
}

/* strtod knows one decimal mark and no groups, so it is given the digits alone. */
static double round_slowly(const char *text, int exponent) {
  enum { DECIDING_DIGITS = 768 }; /* past these, it only matters whether any digit is not 0 */
  char plain[DECIDING_DIGITS + 32];
  int count = 0;
  for (; *text != '\0' && *text != 'e' && *text != 'E'; text++) {
    bool is_needed = *text != '0' || (count > 0 && count < DECIDING_DIGITS);
    if (is_digit(*text) && is_needed && count <= DECIDING_DIGITS) plain[count++] = *text;
  }
  if (count > KEPT_DIGITS) exponent -= count - KEPT_DIGITS;
  snprintf(plain + count, sizeof plain - (size_t)count, "e%d", exponent);
  return count > 0 ? strtod(plain, NULL) : 0;
}

/* The nearest double. strtod is several times slower than the ways that nearly all numerals take.
 */
static inline double decimal_value(Decimal decimal, const char *text) {
  size_t size = (size_t)abs(decimal.exponent);
  if (size <= MAX_EXACT_POWER && !decimal.has_dropped) {
    double digits = (double)decimal.digits, power = exact_powers_of_ten[size],
           value = decimal.exponent < 0 ? digits / power : digits * power;
    if (decimal.digits <= UINT64_C(1) << DBL_MANT_DIG || size == 0 ||
        (decimal.exponent < 0 && quotient_correct(decimal.digits, size, &value)))
      return value;
  }
  return round_slowly(text, decimal.exponent);
}

/* Gives the text's end, or NULL. `has_exponent` is only ever set. */
static inline __attribute__((always_inline)) const char *
parse(const char *text, double *number, DecimalMark *mark, bool *has_exponent) {
  bool negative = *text == '-';
  text += negative | (*text == '+');
  if (*text == typographic_minus[0] && !negative && strncmp(text, typographic_minus, 3) == 0) {
    negative = true;
    text += 3;
  }
  Decimal decimal = {0};
  const char *at = add_digits(text, false, &decimal);
  *mark = MARK_NONE;
  if (*at == '.' || *at == ',') {
    if (at == text && !is_digit(at[1])) return NULL;
    at = add_marked(at, at > text && at - text <= 3 && *text != '0', &decimal, mark);
  }
  if (at == text) return NULL;
  if (*at == 'e' || *at == 'E') at = add_exponent(at, &decimal), *has_exponent = true;
  if (*at != '\0') return NULL;
  *number = copysign(decimal_value(decimal, text), 0.5 - negative);
  return isfinite(*number) ? at : NULL;
}

bool number_parse(const char *text, double *number, DecimalMark *mark) {
  return parse(text, number, mark, &(bool){false}) != NULL;
}

unsigned number_parse_shape(const char *text, double *number) {
  DecimalMark mark;
  bool has_exponent = false;
  const char *end = parse(text, number, &mark, &has_exponent);
  if (end == NULL || ((text[0] == '0') & is_digit(text[1])) || (has_exponent && mark == MARK_NONE))
    return SHAPE_NONE;
  return numeral_shape(mark, end[-1]);
}

/* The first of the choices that the text starts with, or NULL. */
static const char *match_start(const char *text, const char *const *choices, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (*text == *choices[i] && strncmp(text, choices[i], strlen(choices[i])) == 0)
      return choices[i];
  return NULL;
}

/* Capitals count in a unit of one letter, as 5M and 4G are not measures. */
static const char *match_measure(const char *text) {
  static const char *const measures[] = {"kg",
                                         "g",
                                         "mg",
                                         "\u00b5g",
                                         "ug",
                                         "mcg",
                                         "ng",
                                         "lb",
                                         "oz",
                                         "km",
                                         "m",
                                         "cm",
                                         "mm",
                                         "in",
                                         "ft",
                                         "L",
                                         "dL",
                                         "mL",
                                         "IU",
                                         "mmHg",
                                         "kPa",
                                         "bpm",
                                         "kcal",
                                         "\u00b0C",
                                         "\u00b0F",
                                         "g/L",
                                         "g/dL",
                                         "mg/L",
                                         "mg/dL",
                                         "ng/mL",
                                         "mmol/L",
                                         "\u00b5mol/L",
                                         "umol/L",
                                         "mEq/L",
                                         "U/L",
                                         "mg/kg",
                                         "kg/m2",
                                         "K/uL",
                                         "10^9/L",
                                         "mL/min",
                                         "mL/min/1.73m2",
                                         "pg/mL",
                                         "IU/L",
                                         "mIU/L",
                                         "min",
                                         "hour",
                                         "day",
                                         "week",
                                         "month",
                                         "year"};
  for (size_t i = 0; i < COUNT_OF(measures); i++) {
    size_t length = strlen(measures[i]);
    if (length == 1 ? strcmp(text, measures[i]) == 0
                    : strncasecmp(text, measures[i], length) == 0 &&
                          text[length + (text[length] == 's')] == '\0')
      return measures[i];
  }
  return NULL;
}

typedef struct {
  char text[64];
  const char *unit;
} Bare;

/* Copies the text without its unit, and without the gaps around that or between groups of
   thousands. False if what is left cannot be a number. */
static bool strip_format(const char *text, Bare *bare) {
  static const char *const signs[] = {"%", "$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"};
  static const char *const gaps[] = {" ", "\u00a0", "\u202f", "'", "\u2019"};
  size_t length = 0;
  bare->unit = NULL;
  for (const char *at = text; *at != '\0';) {
    if (is_digit(*at) || strchr("+-.,()", *at) != NULL) {
      if (length + 1 == sizeof bare->text) return false;
      bare->text[length++] = *at++;
      continue;
    }
    const char *skipped = match_start(at, gaps, COUNT_OF(gaps));
    if (skipped == NULL && bare->unit != NULL) return false;
    if (skipped == NULL) skipped = bare->unit = match_start(at, signs, COUNT_OF(signs));
    if (skipped == NULL) {
      if (length == 0 || (bare->unit = match_measure(at)) == NULL) return false;
      break;
    }
    at += strlen(skipped);
    bool joins = length > 0 && is_digit(bare->text[length - 1]) && is_digit(*at);
    if (joins && (skipped == bare->unit || !is_group(at - 1, at[-1]))) return false;
  }
  bare->text[length] = '\0';
  return length > 0;
}

static size_t count_digits(const char *text) {
  size_t count = 0;
  while (is_digit(text[count])) count++;
  return count;
}

/* As pandas writes a length of time: 12 days 06:00:00, or -1 days +18:00:00. */
static bool parse_days(const char *text, double *days) {
  static const char word[] = " days ";
  if (!is_digit(text[*text == '-'])) return false;
  char *end = NULL;
  *days = (double)strtoll(text, &end, 10);
  if (strncmp(end, word, strlen(word)) != 0) return false;
  const char *clock = end + strlen(word);
  clock += *clock == '+';
  double seconds = 0, part;
  for (int i = 0; i < 2; i++, clock += 3) {
    if (!is_digit(clock[0]) || !is_digit(clock[1]) || clock[2] != ':') return false;
    seconds = 60 * (seconds + 10 * (clock[0] - '0') + (clock[1] - '0'));
  }
  if (!is_digit(*clock) || !number_parse(clock, &part, &(DecimalMark){0})) return false;
  *days += (seconds + part) / (24 * 60 * 60);
  return true;
}

bool number_parse_formatted(const char *text, double *number, DecimalMark *mark) {
  if (number_parse(text, number, mark)) return true;
  /* Words and dates are by far the commonest other texts. */
  size_t digits = count_digits(text);
  if (is_ascii_letter(*text) || (digits > 0 && text[digits] == '-' && is_digit(text[digits + 1])))
    return false;
  Bare bare = {0};
  if (!strip_format(text, &bare)) return *mark = MARK_NONE, parse_days(text, number);
  char *last = bare.text + strlen(bare.text) - 1;
  if (*bare.text == '(' && *last == ')') {
    *bare.text = '-';
    *last = '\0';
  }
  /* Some accounting programs put the minus last. A grade such as 2- has no decimals. */
  bool is_negative = *last == '-' && strpbrk(bare.text, ".,") != NULL && is_digit(*bare.text);
  if (is_negative) *last = '\0';
  if (!number_parse(bare.text, number, mark)) return false;
  if (is_negative) *number = -*number;
  if (bare.unit != NULL && *bare.unit == '%') *number /= 100;
  return true;
}

const char *number_unit(const char *text) {
  Bare bare;
  return strip_format(text, &bare) ? bare.unit : parse_days(text, &(double){0}) ? "day" : NULL;
}

bool units_clash(const char *first, const char *second) {
  return strcmp(first, second) != 0 &&
         (*first == '%' || *second == '%' || (*first != '\0' && *second != '\0'));
}

/* Programs write 1E3 and 1.2E+04, with one digit before the mark. */
bool numeral_is_code(const char *text) {
  size_t digits = count_digits(text);
  if (digits < 2) return false;
  const char *rest = text + digits;
  bool has_exponent = (*rest == 'E' || *rest == 'e') && is_digit(rest[1]);
  if (!has_exponent && *text != '0') return false;
  rest += has_exponent || *rest == '.' || *rest == ',';
  return rest[count_digits(rest)] == '\0';
}

/* Where the decimal point of a plain numeral is, or NULL. */
static const char *find_point(const char *text) {
  const char *digits = text + (*text == '-'), *point = digits + count_digits(digits);
  return point > digits && *point == '.' && is_digit(point[1]) &&
                 point[1 + count_digits(point + 1)] == '\0'
             ? point
             : NULL;
}

bool word_is_code(const char *word) {
  return *word >= 'A' && *word <= 'Z' && word[1] >= '0' && word[1] <= '9' &&
         word[1 + strspn(word + 1, "0123456789.")] == '\0';
}

size_t numeral_whole_length(const char *text) {
  const char *point = find_point(text);
  return point != NULL && point[1 + strspn(point + 1, "0")] == '\0' ? (size_t)(point - text) : 0;
}

bool numeral_needs_every_digit(const char *text) {
  return numeral_is_code(text) || (find_point(text) != NULL && numeral_whole_length(text) == 0);
}

double number_as_written(float number) {
  if (fabsf(number) < 1e9F && number == (float)(int32_t)number) return number;
  char text[32];
  snprintf(text, sizeof text, "%.7g", number);
  return strtod(text, NULL);
}

Spelling number_spell(double number) {
  Spelling spelling = {""};
  if (fabs(number) >= 1e15 || number != trunc(number)) {
    snprintf(spelling.text, sizeof spelling.text, "%.15g", number);
    return spelling;
  }
  /* printf would be most of the time that a million numbered clients take to load. */
  size_t length = 1 + (number < 0);
  uint64_t size = (uint64_t)fabs(number);
  for (uint64_t rest = size; rest >= 10; rest /= 10) length++;
  spelling.text[0] = '-';
  do spelling.text[--length] = (char)('0' + size % 10);
  while ((size /= 10) > 0);
  return spelling;
}

bool text_is_missing(const char *text) {
  static const char *const markers[] = {"", "?", "-", "NA", "N/A", "#N/A", "NaN", "NULL", "<NA>"};
  if (strnlen(text, sizeof "#N/A") == sizeof "#N/A") return false;
  for (size_t i = 0; i < COUNT_OF(markers); i++)
    if ((*text & ~0x20) == (*markers[i] & ~0x20) && strcasecmp(text, markers[i]) == 0) return true;
  return false;
}
