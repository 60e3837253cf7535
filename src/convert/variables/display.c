#include "convert/variables/display.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define YEAR_1960 (-315619200.0)
#define OCTOBER_1582 (-12219379200.0)

typedef enum { STATA, SPSS, SAS } Package;

typedef enum {
  COUNTS_SECONDS, /* each `unit` of them, from the epoch */
  COUNTS_DAYS,
  COUNTS_LEAP_SECONDS, /* the same as COUNTS_SECONDS, but with those too */
  COUNTS_MONTHS,       /* each `unit` of them, from 1960 */
  COUNTS_WEEKS,        /* 52 in each year from 1960 */
  IS_TIME,
  IS_PADDED /* the pattern's two groups are the width and any decimals */
} Meaning;

typedef struct DisplayRule {
  Package package;
  Meaning meaning;
  double unit, epoch;
  const char *pattern;
} DisplayRule;

#define WIDTH "[0-9]*(\\.[0-9]*)?$"

static const DisplayRule rules[] = {
    {STATA, COUNTS_DAYS, 1, YEAR_1960, "^%-?t?d"},
    {STATA, COUNTS_SECONDS, 0.001, YEAR_1960, "^%-?tc"},
    {STATA, COUNTS_LEAP_SECONDS, 0.001, YEAR_1960, "^%-?tC"},
    {STATA, COUNTS_WEEKS, 1, YEAR_1960, "^%-?tw"},
    {STATA, COUNTS_MONTHS, 1, YEAR_1960, "^%-?tm"},
    {STATA, COUNTS_MONTHS, 3, YEAR_1960, "^%-?tq"},
    {STATA, COUNTS_MONTHS, 6, YEAR_1960, "^%-?th"},
    {STATA, IS_PADDED, 1, 0, "^%0([0-9]+)\\.([0-9]+)f$"},
    {SPSS, COUNTS_SECONDS, 1, OCTOBER_1582, "^([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)" WIDTH},
    {SPSS, IS_TIME, 1, 0, "^[DM]?TIME" WIDTH},
    {SPSS, IS_PADDED, 1, 0, "^N([0-9]+)\\.?([0-9]*)$"},
    {SAS, COUNTS_DAYS, 1, YEAR_1960,
     "^(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|"
     "JUL(IAN|DAY)|(B|E|IS)8601DA|YEAR|QTRR?|MONTH|MONNAME|DAY|DOWNAME|WEEK(DAY|[UVW])|"
     "NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO)" WIDTH},
    {SAS, COUNTS_SECONDS, 1, YEAR_1960,
     "^(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601D[NTXZ]|"
     "NLDATM[A-Z]*|EURDFDT)" WIDTH},
    {SAS, IS_TIME, 1, 0, "^(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ))" WIDTH},
    {SAS, IS_PADDED, 1, 0, "^Z([0-9]+)\\.?([0-9]*)$"}};

_Static_assert(COUNT_OF(rules) <= MAX_DISPLAY_RULES, "there is room for every rule");

bool displays_create(Displays *displays, TableKind kind, Error *error) {
  Package package = kind == TABLE_STATA                                 ? STATA
                    : kind == TABLE_SPSS || kind == TABLE_SPSS_PORTABLE ? SPSS
                                                                        : SAS;
  displays->count = 0;
  for (size_t i = 0; i < COUNT_OF(rules); i++) {
    if (rules[i].package != package) continue;
    if (regcomp(&displays->patterns[displays->count], rules[i].pattern,
                REG_EXTENDED | (package == STATA ? 0 : REG_ICASE)) != 0)
      return fail(error, HANSA_NO_MEMORY, "out of memory while reading formats");
    displays->rules[displays->count++] = &rules[i];
  }
  return true;
}

void displays_destroy(Displays *displays) {
  for (size_t i = 0; i < displays->count; i++) regfree(&displays->patterns[i]);
}

Display displays_find(const Displays *displays, const char *format) {
  regmatch_t groups[3];
  for (size_t i = 0; i < displays->count; i++) {
    const DisplayRule *rule = displays->rules[i];
    if (regexec(&displays->patterns[i], format, COUNT_OF(groups), groups, 0) != 0) continue;
    if (rule->meaning != IS_PADDED) return (Display){.rule = rule};
    unsigned long width = strtoul(format + groups[1].rm_so, NULL, 10);
    unsigned long decimals = strtoul(format + groups[2].rm_so, NULL, 10);
    if (width > MAX_PADDED_DIGITS || decimals >= width) break;
    return (Display){rule, (unsigned)(width - decimals - (decimals > 0))};
  }
  return (Display){0};
}

static double start_of_month(double months_from_1960) {
  if (!(fabs(months_from_1960) < 1e6)) return NAN;
  return (double)timegm(&(struct tm){.tm_year = 60, .tm_mon = (int)months_from_1960, .tm_mday = 1});
}

static double without_leap_seconds(double seconds) {
  /* The half years, counted from 1960, at whose starts one was added. */
  static const unsigned char halves[] = {25, 26, 28, 30, 32, 34, 36, 38, 40, 43, 45,  47,  51, 56,
                                         60, 62, 65, 67, 69, 72, 75, 78, 92, 98, 105, 111, 114};
  for (size_t i = 0; i < COUNT_OF(halves) && seconds >= start_of_month(6.0 * halves[i]); i++)
    seconds--;
  return seconds;
}

static double seconds_from_1970(const DisplayRule *rule, double number) {
  enum { WEEKS = 52 };
  double whole = floor(number), years = floor(whole / WEEKS);
  switch (rule->meaning) {
  case COUNTS_DAYS: return rule->epoch + whole * SECONDS_PER_DAY;
  case COUNTS_LEAP_SECONDS: return without_leap_seconds(rule->epoch + number * rule->unit);
  case COUNTS_MONTHS: return start_of_month(whole * rule->unit);
  case COUNTS_WEEKS:
    return start_of_month(12 * years) + (whole - WEEKS * years) * 7 * SECONDS_PER_DAY;
  default: return rule->epoch + number * rule->unit;
  }
}

const char *display_spell(Display display, double number, bool single, CellText *cell) {
  const DisplayRule *rule = display.rule;
  const char *text = rule == NULL ? NULL
                     : rule->meaning == IS_PADDED
                         ? spell_padded(cell, number, single, display.padded_digits)
                     : rule->meaning == IS_TIME ? spell_time(cell, number)
                                                : spell_date(cell, seconds_from_1970(rule, number));
  return text != NULL ? text : spell_number(cell, number, single);
}
