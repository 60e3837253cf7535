#include "data/records/first_row.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/cells/date.h"
#include "data/cells/number.h"

enum { FIRST_YEAR = 1800, LAST_YEAR = 2200, FEW_WORDS = 8 };

/* What lies below one cell of the first row. */
typedef struct {
  size_t numbers, dates, words;
  double least, most;
  size_t same;  /* cells that equal the first row's */
  size_t alike; /* words that differ from it only in their digits, as P017 does from P001 */
  const char *distinct[FEW_WORDS + 1];
  size_t distinct_count;
} Below;

static bool differ_only_in_digits(const char *a, const char *b) {
  for (; *a != '\0' && *b != '\0'; a++, b++)
    if (*a != *b && !(is_digit(*a) && is_digit(*b))) return false;
  return *a == *b;
}

static void add_word(Below *below, const char *word, const char *top) {
  below->words++;
  below->alike += strcmp(word, top) != 0 && differ_only_in_digits(word, top);
  for (size_t i = 0; i < below->distinct_count; i++)
    if (strcmp(below->distinct[i], word) == 0) return;
  if (below->distinct_count <= FEW_WORDS) below->distinct[below->distinct_count++] = word;
}

/* `rows` are those to look at, and end with one that has no fields. */
static Below look_below(const Record *rows, size_t column, const char *top) {
  Below below = {.least = INFINITY, .most = -INFINITY};
  for (; rows->count > 0; rows++) {
    const char *cell = record_field(rows, column);
    double number;
    DecimalMark mark;
    if (text_is_missing(cell)) continue;
    below.same += strcmp(cell, top) == 0;
    if (date_parse(cell, ORDER_UNKNOWN, &(Date){0})) {
      below.dates++;
    } else if (number_parse_formatted(cell, &number, &mark)) {
      below.numbers++;
      below.least = fmin(below.least, number);
      below.most = fmax(below.most, number);
    } else {
      add_word(&below, cell, top);
    }
  }
  return below;
}

typedef struct {
  size_t numbers, words, years; /* in the first row */
  bool ascends, counts;         /* its numbers are whole and rise; they rise by one, or are years */
  /* Its cells that are like those below. */
  size_t like_numbers, like_dates, like_words;
  /* Those that could not be below, and words that are not among a column's few. */
  size_t unlike, strangers;
} Signs;

static void weigh_number(Signs *signs, double number, const Below *below) {
  double reach = below->most - below->least;
  if (below->numbers < 2) reach = fabs(below->most);
  if (below->numbers == 0)
    signs->unlike += below->words + below->dates > 0;
  else if (number >= below->least - reach && number <= below->most + reach)
    signs->like_numbers++;
  else
    signs->strangers++;
}

static void weigh_word(Signs *signs, const Below *below) {
  if (below->numbers + below->dates > 2 * below->words) signs->unlike++;
  /* A column of ticks may hold its own name, and nothing else. */
  else if ((below->same > 0 && below->distinct_count > 1) || 2 * below->alike > below->words)
    signs->like_words++;
  else if (below->same == 0 && below->distinct_count > 1 && below->distinct_count <= FEW_WORDS &&
           below->words >= 4 * below->distinct_count)
    signs->strangers++;
}

static Signs weigh(const Record *first, const Record *rows) {
  Signs signs = {.ascends = true, .counts = true};
  double previous = -1, number;
  for (size_t i = 0; i < first->count; i++) {
    const char *top = record_field(first, i);
    if (text_is_missing(top)) continue;
    Below below = look_below(rows, i, top);
    DecimalMark mark;
    if (date_parse(top, ORDER_UNKNOWN, &(Date){0})) {
      signs.words++;
      *(below.dates > 0 ? &signs.like_dates : &signs.unlike) += 1;
    } else if (number_parse_formatted(top, &number, &mark)) {
      signs.ascends &= mark == MARK_NONE && number > previous;
      signs.counts &= mark == MARK_NONE && (signs.numbers == 0 || number == previous + 1);
      signs.years += mark == MARK_NONE && number >= FIRST_YEAR && number <= LAST_YEAR;
      signs.numbers++;
      previous = number;
      weigh_number(&signs, number, &below);
    } else {
      signs.words++;
      weigh_word(&signs, &below);
    }
  }
  /* One number alone counts if it is pandas' name for a first column. */
  signs.counts &= signs.numbers > 1 || previous == 0;
  signs.counts |= signs.ascends && signs.years == signs.numbers && signs.years > 1;
  return signs;
}

static bool is_same(const Record *a, const Record *b) {
  for (size_t i = 0; i < a->count; i++)
    if (strcmp(record_field(a, i), record_field(b, i)) != 0) return false;
  return true;
}

bool first_row_is_data(const Records *records) {
  Record first = records_at(records, 0), rows[FIRST_ROW_SAMPLE + 1];
  size_t count = 0;
  /* Files that were joined repeat their header. */
  for (size_t i = 1; i < records->places.count && count < FIRST_ROW_SAMPLE; i++) {
    rows[count] = records_at(records, i);
    count += !is_same(&first, &rows[count]);
  }
  rows[count] = (Record){0};
  Signs found = weigh(&first, rows);
  /* Names that are numbers are years, or they rise, as pandas' defaults and doses do. */
  if (!found.ascends && found.years < found.numbers && 2 * found.numbers > found.words &&
      found.like_numbers + found.like_dates + found.like_words >= found.unlike)
    return true;
  size_t like = found.like_dates + found.like_words;
  if (!found.counts || like > 0) like += found.like_numbers;
  bool is_one_word = like == 1 && found.like_words == 1;
  return found.unlike == 0 && like > found.strangers && !is_one_word;
}
