#include "data/cells/date.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

enum { DAY_SECONDS = 86400, FIRST_YEAR = 1500, LAST_YEAR = 2300, LAST_SHORT_YEAR = 29 };

/* A number, or a month's name, which has no digits. */
typedef struct {
  int value, digits;
} Part;

static bool take_number(const char **at, Part *part) {
  *part = (Part){0};
  for (; is_digit(**at) && part->digits < 4; ++*at, part->digits++)
    part->value = 10 * part->value + (**at - '0');
  return part->digits > 0;
}

static bool take_month(const char **at, Part *part) {
  static const char *const months[] = {"january",   "february", "march",    "april",
                                       "may",       "june",     "july",     "august",
                                       "september", "october",  "november", "december"};
  size_t length = 0;
  while (is_ascii_letter((*at)[length])) length++;
  for (int month = 0; length >= 3 && month < 12; month++) {
    if ((**at | 0x20) != *months[month] || strncasecmp(*at, months[month], length) != 0) continue;
    *at += length;
    *part = (Part){month + 1, 0};
    return true;
  }
  return false;
}

static bool take(const char **at, char wanted) { return **at == wanted && *++*at != '\0'; }

/* Three numbers have one of - / . between them. Beside a month's name, a comma or a space will do
 * too. Gives that mark. */
static bool take_parts(const char **at, Part parts[3], char *mark) {
  const char *gaps[3];
  size_t lengths[3];
  for (int i = 0; i < 3; i++) {
    gaps[i] = *at;
    while (i > 0 && (**at == ' ' || (**at >= ',' && **at <= '/'))) ++*at;
    lengths[i] = (size_t)(*at - gaps[i]);
    if (lengths[i] > 2 || !(take_number(at, &parts[i]) || (i < 2 && take_month(at, &parts[i]))))
      return false;
  }
  *mark = *gaps[1];
  return parts[0].digits == 0 || parts[1].digits == 0 ||
         (lengths[1] == 1 && lengths[2] == 1 && *gaps[2] == *mark && *mark != ' ' && *mark != ',');
}

static bool take_zone(const char **at, double *seconds) {
  *at += **at == ' ';
  if (**at == '\0' || strcmp(*at, "Z") == 0 || strcmp(*at, "UTC") == 0) return true;
  int sign = **at == '-' ? -1 : 1;
  Part hours, minutes = {0};
  if (!(take(at, '+') || take(at, '-')) || !take_number(at, &hours) ||
      (take(at, ':') && !take_number(at, &minutes)))
    return false;
  if (hours.digits == 4) minutes.value = hours.value % 100, hours.value /= 100;
  *seconds -= sign * (3600 * hours.value + 60 * minutes.value);
  return **at == '\0';
}

static bool read_time(const char *at, double *seconds) {
  Part hour, minute, second = {0};
  if (!(take(&at, 'T') || take(&at, ' ') || take(&at, ':')) || !take_number(&at, &hour) ||
      !take(&at, ':') || !take_number(&at, &minute) ||
      (take(&at, ':') && !take_number(&at, &second)))
    return false;
  double fraction = 0, place = 1;
  for (bool has_more = take(&at, '.'); has_more && is_digit(*at); at++)
    fraction += (*at - '0') * (place /= 10);
  const char *half = at + (*at == ' ');
  bool is_late = (*half | 0x20) == 'p';
  if ((is_late || (*half | 0x20) == 'a') && (half[1] | 0x20) == 'm') {
    hour.value = hour.value % 12 + 12 * is_late;
    at = half + 2;
  }
  *seconds = 3600 * hour.value + 60 * minute.value + second.value + fraction;
  return hour.value <= 24 && minute.value < 60 && second.value <= 60 && take_zone(&at, seconds);
}

static int count_leap_years(int last) { return last / 4 - last / 100 + last / 400; }

/* NaN if there is no such day. A year of two digits is read as Excel reads it. */
static double count_days(Part year, Part month, Part day) {
  if (year.digits == 2) year.value += year.value <= LAST_SHORT_YEAR ? 2000 : 1900;
  if (year.value < FIRST_YEAR || year.value > LAST_YEAR || month.digits > 2 || day.digits == 0 ||
      day.digits > 2)
    return NAN;
  /* timegm is ten times slower, and takes a lock that threads would queue for. */
  static const int starts[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  if (month.value < 1 || month.value > 12) return NAN;
  int leap = count_leap_years(year.value) - count_leap_years(year.value - 1),
      first = starts[month.value - 1] + (month.value > 2) * leap,
      end = starts[month.value] + (month.value > 1) * leap;
  if (day.value < 1 || first + day.value > end) return NAN;
  return 365 * (year.value - 1970) + count_leap_years(year.value - 1) - count_leap_years(1969) +
         first + day.value - 1;
}

/* Dates with points start with the day. With a short year, 1.2.10 is more likely a version. */
static void read_numbers(const Part parts[3], char mark, DateOrder assumed, Date *date) {
  double day_first = count_days(parts[2], parts[1], parts[0]),
         month_first = count_days(parts[2], parts[0], parts[1]);
  date->days = day_first;
  if (mark == '.' && parts[2].digits == 2 && parts[0].digits + parts[1].digits < 4)
    date->days = NAN;
  if (mark == '.' && assumed != ORDER_MONTH_FIRST) return;
  if (isnan(day_first) != isnan(month_first))
    date->shown = isnan(day_first) ? ORDER_MONTH_FIRST : ORDER_DAY_FIRST;
  date->is_ambiguous = date->shown == ORDER_UNKNOWN && day_first != month_first;
  if ((date->is_ambiguous ? assumed : date->shown) == ORDER_MONTH_FIRST) date->days = month_first;
}

bool date_parse(const char *text, DateOrder assumed, Date *date) {
  Part parts[3];
  char mark;
  double seconds = 0;
  if (!take_parts(&text, parts, &mark) || (*text != '\0' && !read_time(text, &seconds)))
    return false;
  *date = (Date){.has_time = *text != '\0'};
  if (parts[0].digits == 4)
    date->days = count_days(parts[0], parts[1], parts[2]);
  else if (parts[0].digits == 0)
    date->days = count_days(parts[2], parts[0], parts[1]);
  else if (parts[1].digits == 0)
    date->days = count_days(parts[2], parts[1], parts[0]);
  else
    read_numbers(parts, mark, assumed, date);
  date->days += seconds / DAY_SECONDS;
  return !isnan(date->days);
}

DateSpelling date_spell(double days) {
  DateSpelling spelling = {""};
  struct tm time;
  if (gmtime_r(&(time_t){(time_t)(days * DAY_SECONDS)}, &time) != NULL)
    strftime(spelling.text, sizeof spelling.text, "%Y-%m-%d", &time);
  return spelling;
}

static const char *const order_names[ORDER_COUNT] = {
    [ORDER_DAY_FIRST] = "dmy", [ORDER_MONTH_FIRST] = "mdy"};

const char *date_order_name(DateOrder order) { return order_names[order]; }

DateOrder date_order_named(const char *name) {
  for (DateOrder order = ORDER_DAY_FIRST; name != NULL && order < ORDER_COUNT; order++)
    if (strcmp(name, order_names[order]) == 0) return order;
  return ORDER_UNKNOWN;
}
