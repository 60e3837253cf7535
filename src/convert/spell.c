#include "convert/spell.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const double year_1 = -62135596800, year_10000 = 253402300800;

static const char *spell_decimal(CellText *cell, bool negative, uint64_t digits, int decimals) {
  char backwards[32], *at = cell->text;
  int count = 0;
  for (; digits > 0 || count <= decimals; digits /= 10)
    backwards[count++] = (char)('0' + digits % 10);
  if (negative) *at++ = '-';
  while (count > 0) {
    if (count == decimals) *at++ = '.';
    *at++ = backwards[--count];
  }
  *at = '\0';
  return cell->text;
}

const char *spell_number(CellText *cell, double number, bool single) {
  if (isnan(number)) return *cell->text = '\0', cell->text;
  /* Most numbers have few digits, and printf is slow. Both operands of the division are exact, so
   * it rounds as reading the digits would. */
  double size = fabs(number), scale = 1;
  for (int decimals = 0; decimals <= DBL_DIG && size * scale < 1e15; decimals++) {
    double digits = rint(size * scale);
    if (single ? (float)(digits / scale) == (float)size : digits / scale == size)
      return spell_decimal(cell, number < 0, (uint64_t)digits, decimals);
    scale *= 10;
  }
  if (number == trunc(number)) {
    snprintf(cell->text, sizeof cell->text, "%.0f", number);
    return cell->text;
  }
  int digits = single ? FLT_DIG : DBL_DIG;
  do snprintf(cell->text, sizeof cell->text, "%.*g", digits, number);
  while (digits++ < DBL_DECIMAL_DIG &&
         (single ? strtof(cell->text, NULL) != (float)number : strtod(cell->text, NULL) != number));
  return cell->text;
}

const char *spell_padded(CellText *cell, double number, bool single, unsigned digits) {
  spell_number(cell, number, single);
  char *start = cell->text + (*cell->text == '-');
  size_t has = strspn(start, "0123456789");
  if (has == 0 || has >= digits || digits > MAX_PADDED_DIGITS) return cell->text;
  memmove(start + digits - has, start, strlen(start) + 1);
  memset(start, '0', digits - has);
  return cell->text;
}

static void add_clock(char *at, size_t room, int64_t milliseconds) {
  int64_t seconds = milliseconds / 1000;
  size_t length = (size_t)snprintf(at, room, "%02lld:%02d:%02d", (long long)(seconds / 3600),
                                   (int)(seconds / 60 % 60), (int)(seconds % 60));
  if (milliseconds % 1000 != 0)
    snprintf(at + length, room - length, ".%03d", (int)(milliseconds % 1000));
}

const char *spell_date(CellText *cell, double seconds) {
  if (!(seconds >= year_1 && seconds < year_10000 - 0.001)) return NULL;
  const int64_t day = SECONDS_PER_DAY * 1000, milliseconds = llround(seconds * 1000);
  int64_t since_midnight = (milliseconds % day + day) % day;
  struct tm date;
  gmtime_r(&(time_t){(milliseconds - since_midnight) / 1000}, &date);
  size_t length = (size_t)snprintf(cell->text, sizeof cell->text, "%04d-%02d-%02d",
                                   date.tm_year + 1900, date.tm_mon + 1, date.tm_mday);
  if (since_midnight == 0) return cell->text;
  cell->text[length++] = ' ';
  add_clock(cell->text + length, sizeof cell->text - length, since_midnight);
  return cell->text;
}

const char *spell_time(CellText *cell, double seconds) {
  if (!(fabs(seconds) < year_10000)) return NULL;
  size_t sign = seconds < 0;
  *cell->text = '-';
  add_clock(cell->text + sign, sizeof cell->text - sign, llround(fabs(seconds) * 1000));
  return cell->text;
}
