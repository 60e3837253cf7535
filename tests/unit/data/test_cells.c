#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/random.h"
#include "data/cells/date.h"
#include "data/cells/plain_numeral.h"
#include "data/records/delimited.h"
#include "data/support.h"

static void draw_text(RandomStream *random, const char *alphabet, char *text, size_t length) {
  for (size_t i = 0; i < length; i++)
    text[i] = alphabet[random_below(random, (uint32_t)strlen(alphabet))];
}

Test(cells, plain_numerals_of_15_digits_are_rounded_as_strtod_does) {
  RandomStream random = {0};
  for (int i = 0; i < 100000; i++) {
    char text[48] = "";
    int whole = (int)random_below(&random, 12);
    snprintf(text, sizeof text, "%.*f", (int)random_below(&random, 15 - whole),
             (2 * random_uniform(&random) - 1) * exact_powers_of_ten[whole]);
    double number, expected = strtod(text, NULL);
    if (plain_numeral_parse(text, &number) == SHAPE_NONE || number != expected ||
        signbit(number) != signbit(expected))
      cr_assert_fail("%s", text);
  }
}

static void check_against_strtod(const char *text) {
  double fast = 0, general = 0, expected = strtod(text, NULL);
  if (number_parse(text, &general, &(DecimalMark){0}) != (bool)isfinite(expected) ||
      (isfinite(expected) && general != expected) ||
      (plain_numeral_parse(text, &fast) != SHAPE_NONE && fast != expected))
    cr_assert_fail("%s", text);
}

Test(cells, numerals_of_any_length_are_rounded_as_strtod_does) {
  RandomStream random = {0};
  char text[1200] = "";
  for (int i = 0; i < 20000; i++) {
    int power = i % 10 == 0 ? (int)random_below(&random, 2100) - 1076
                            : (int)random_below(&random, 90) - 25,
        digits = 14 + (int)random_below(&random, 8);
    /* Half way between two doubles, and beside a power of two, are where it is hardest. */
    double number = ldexp(i % 7 == 0 ? 1 : 1 + random_uniform(&random), power);
    long double near = number + (number - nextafter(number, 0)) * (i % 9 - 4) / 4.0L;
    snprintf(text, sizeof text, "%.*Lg", digits, i % 2 == 0 ? near : -near);
    check_against_strtod(text);
    snprintf(text, sizeof text, "%.*Le", i % 100 == 2 ? 1000 : digits, near);
    check_against_strtod(text);
  }
  /* A tie, and the same with a last digit far beyond it. */
  for (int last = 0; last < 2; last++) {
    snprintf(text, sizeof text, "9007199254740993.%01000d", last);
    check_against_strtod(text);
  }
  double grouped = 0;
  cr_assert(number_parse("9.007.199.254.740.993,000001", &grouped, &(DecimalMark){0}));
  cr_assert_eq(grouped, 9007199254740994.0);
}

Test(cells, the_fast_parser_takes_any_text_as_the_general_one_does) {
  static const char *const alphabets[] = {"0123456789", "00000001", "0123456789012345.,-+e/:\xff"};
  RandomStream random = {0};
  for (int i = 0; i < 300000; i++) {
    char text[48] = "";
    draw_text(&random, alphabets[i % 3], text, random_below(&random, i % 2 == 0 ? 30 : 8));
    text[random_below(&random, 12)] = i % 5 == 0 ? ',' : '.';
    double fast = 0, general = 0;
    unsigned shape = number_parse_shape(text, &general);
    if (plain_numeral_parse(text, &fast) != shape || (shape != SHAPE_NONE && fast != general))
      cr_assert_fail("%s", text);
  }
}

Test(cells, dates_are_the_days_that_timegm_gives) {
  for (int year = 1500; year <= 2300; year += year % 100 < 4 ? 1 : 96)
    for (int month = 0; month <= 13; month++)
      for (int day = 0; day <= 32; day++) {
        char text[40];
        snprintf(text, sizeof text, "%d-%02d-%02d", year, month, day);
        struct tm time = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
        double days = (double)timegm(&time) / 86400;
        Date date;
        bool exists = time.tm_mon == month - 1 && time.tm_mday == day;
        if (date_parse(text, ORDER_UNKNOWN, &date) != exists || (exists && date.days != days))
          cr_assert_fail("%s", text);
      }
}

static QuoteEnd split(Records *records, const char *text, size_t length, bool is_whole) {
  Error error = {0};
  QuoteEnd last;
  size_t from = records->bytes.count;
  cr_assert(list_reserve(&records->bytes, from + length + 1, &error));
  memcpy(records->bytes.items + from, text, length);
  records->bytes.count += length;
  cr_assert(delimited_split(records, from, (Splitting){',', false, is_whole}, &last, &error));
  return last;
}

static bool are_same(const Records *first, const Records *second) {
  bool same = first->places.count == second->places.count && first->line == second->line;
  for (size_t i = 0; same && i < first->places.count; i++) {
    Record a = records_at(first, i), b = records_at(second, i);
    same = a.count == b.count && a.line == b.line;
    for (size_t j = 0; same && j < a.count; j++)
      same = strcmp(record_field(&a, j), record_field(&b, j)) == 0;
  }
  return same;
}

Test(cells, text_that_is_cut_splits_as_it_does_whole) {
  static const char *const cells[] = {"a",   "5\" nail", "\"\"",      "\",\"",          " \"\n\" ",
                                      "b\"", "",         "\"\r\n,\"", "\"\"\"\n\"\"\"", "\"x\""};
  static const char *const gaps[] = {",", ",", "\n", "\r\n", "\r"};
  RandomStream random = {0};
  for (uint32_t i = 0; i < 2000; i++) {
    Text text = {0};
    while (text.count < 2000)
      text_add(&text, "%s%s", cells[random_below(&random, 1 + i % COUNT_OF(cells))],
               gaps[random_below(&random, COUNT_OF(gaps))]);
    if (i % 3 == 0) text.items[random_below(&random, 2000)] = '"';
    size_t cut = delimited_find_cut(text.items, 1 + random_below(&random, 2000), ',');
    Records whole = {0}, parts = {0};
    QuoteEnd expected = split(&whole, text.items, text.count, true),
             last = split(&parts, text.items, cut, false);
    if (last != QUOTE_IS_BAD) last = split(&parts, text.items + cut, text.count - cut, true);
    cr_assert(last == expected && are_same(&whole, &parts), "case %u", i);
    records_destroy(&whole);
    records_destroy(&parts);
    memory_free(text.items);
  }
}
