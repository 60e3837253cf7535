#include "convert/workbook/number_format.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "convert/spell.h"

/* The last character of the piece that starts there. Only a piece of one character shows a part
 * of the number; the others are text, spacing, colours and conditions. */
static const char *piece_end(const char *at) {
  if (strncasecmp(at, "General", strlen("General")) == 0) return at + strlen("General") - 1;
  if (*at == '\\' || *at == '_' || *at == '*') return at + (at[1] != '\0');
  if (*at != '"' && *at != '[') return at;
  const char *end = strchrnul(at + 1, *at == '"' ? '"' : ']');
  return *end != '\0' ? end : end - 1;
}

NumberFormat number_format_parse(const char *code) {
  bool has[128] = {0}, is_duration = false;
  size_t zeros = 0; /* before the point */
  /* What follows a semicolon is for numbers below zero. */
  for (const char *at = code; *at != '\0' && *at != ';'; at = piece_end(at) + 1) {
    is_duration |= *at == '[' && at[1] != ']' && at[1 + strspn(at + 1, "hHmMsS")] == ']';
    if (piece_end(at) != at || !isascii(*at)) continue;
    has[tolower(*at)] = true;
    zeros += *at == '0' && !has['.'];
  }
  if (is_duration) return (NumberFormat){.shows = SHOWS_DURATION};
  if (zeros > 0 || has['#'] || has['?']) {
    bool pads = zeros > 1 && zeros <= MAX_PADDED_DIGITS && !has['#'] && !has['?'] && !has[','] &&
                !has['%'] && !has['e'];
    return pads ? (NumberFormat){SHOWS_PADDED, (uint8_t)zeros} : (NumberFormat){0};
  }
  bool has_clock = has['h'] || has['s'];
  if (has['y'] || has['d'] || (has['m'] && !has_clock)) return (NumberFormat){.shows = SHOWS_DATE};
  return (NumberFormat){.shows = has_clock ? SHOWS_TIME : SHOWS_NUMBER};
}

NumberFormat number_format_built_in(unsigned long id) {
  /* From 27 to 36 and from 50 on, they are those of Chinese, Japanese, Korean and Thai. */
  static const struct {
    uint8_t first, last, shows;
  } ranges[] = {{14, 17, SHOWS_DATE}, {18, 21, SHOWS_TIME},     {22, 22, SHOWS_DATE},
                {27, 31, SHOWS_DATE}, {32, 35, SHOWS_TIME},     {36, 36, SHOWS_DATE},
                {45, 45, SHOWS_TIME}, {46, 46, SHOWS_DURATION}, {47, 47, SHOWS_TIME},
                {50, 58, SHOWS_DATE}, {71, 74, SHOWS_DATE},     {75, 76, SHOWS_TIME},
                {77, 77, SHOWS_DATE}, {78, 80, SHOWS_TIME},     {81, 81, SHOWS_DATE}};
  for (size_t i = 0; i < COUNT_OF(ranges); i++)
    if (id >= ranges[i].first && id <= ranges[i].last)
      return (NumberFormat){.shows = ranges[i].shows};
  return (NumberFormat){0};
}
