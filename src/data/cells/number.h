/* What the text of a cell means. Every text here ends with a NUL and has no padding. */
#ifndef HANSA_DATA_CELLS_NUMBER_H
#define HANSA_DATA_CELLS_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

/* The decimal mark that a number shows. */
typedef enum {
  MARK_NONE,
  MARK_POINT,         /* 1.5 or 1,234.5 */
  MARK_COMMA,         /* 1,5 or 1.234,5 */
  MARK_PERHAPS_POINT, /* 1.234: read as a decimal, though it could be a thousand and more */
  MARK_PERHAPS_COMMA, /* 1,234: likewise */
  MARK_COUNT
} DecimalMark;

enum { MAX_EXACT_POWER = 22 };
extern const double exact_powers_of_ten[MAX_EXACT_POWER + 1];

/* False for anything but a finite decimal number. */
bool number_parse(const char *text, double *number, DecimalMark *mark);

/* Numerals of one shape tell the same things about how their column is written. */
enum { SHAPE_NONE = 0, SHAPE_BARE = 1 << MARK_NONE };

static inline unsigned numeral_shape(DecimalMark mark, char last) {
  return 1U << (mark + MARK_COUNT * ((mark >= MARK_PERHAPS_POINT) & (last == '0')));
}

/* As number_parse, but gives a bit for the mark and, where that is in doubt, for whether the text
 * ends in 0. It gives SHAPE_NONE for what is no number, and for what may be a code. */
unsigned number_parse_shape(const char *text, double *number);
/* Also reads numbers as spreadsheets show them: $5, 12%, (3.5), 3.5-, 1 200 and 70 kg. */
bool number_parse_formatted(const char *text, double *number, DecimalMark *mark);
/* The currency sign, percent sign or unit of such a number, or NULL. Equal ones are one pointer. */
const char *number_unit(const char *text);

/* Whether numbers in these two cannot share a column. "" is no unit. A number may go without its
 * unit, unless that is a percent sign, which also scales it. */
bool units_clash(const char *first, const char *second);

/* For any text: whether it is a numeral that no program would write for a quantity, such as 038.9
 * or 12E3. */
bool numeral_is_code(const char *text);
/* Whether a word is a capital and then digits, as many systems of codes have. */
bool word_is_code(const char *word);
/* The length of a numeral such as 12.00 without its fraction of zeros, or else 0. */
size_t numeral_whole_length(const char *text);
/* Whether it is a numeral that shows the digits beside it to count as typed: a code, or one with a
 * fraction that is not zero. */
bool numeral_needs_every_digit(const char *text);

typedef struct {
  char text[32];
} Spelling;

/* The short decimal that a float32 stands for: 0.1, not 0.100000001490116. */
double number_as_written(float number);
/* One spelling for each number. */
Spelling number_spell(double number);

bool text_is_missing(const char *text);

#endif
