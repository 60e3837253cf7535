/* Works out how one column's cells are to be read. The same text, such as 038.9, Na or 01/02/2024,
 * means different things in different columns. So a table is read by the usual convention, while
 * each column gathers evidence. If that calls for another convention, the table is read again. */
#ifndef HANSA_DATA_TABLE_CONVENTION_H
#define HANSA_DATA_TABLE_CONVENTION_H

#include "data/cells/date.h"
#include "data/cells/number.h"
#include "data/cells/places.h"
#include "data/cells/spellings.h"
#include "data/table/faults.h"

/* What a column's use, or a flag, asks its cells to be. */
typedef enum { WANTS_ANY, WANTS_NUMBERS, WANTS_DATES, WANTS_WORDS } Wanted;

/* The markers of a missing value that may be words, as bits. */
enum {
  MARKER_CAPITALISED = 1, /* Na, Nan or Null */
  MARKER_NA = 2,          /* NA or na */
  MARKER_DASH = 4
};

/* Evidence only ever moves each member one way, so readings come to an end. */
typedef struct {
  Wanted wanted;
  bool reads_numbers, reads_dates;
  bool keeps_zeros; /* 1.0 is another word than 1 */

  unsigned word_markers;  /* those that are words here */
  bool has_fixed_markers; /* by a model's levels */
  bool has_loose_na;      /* see Dataset */
  DateOrder order;
  bool has_fixed_order; /* else it is only the likelier one */
  const char *reason;   /* the cell for which its numerals are taken as codes, or NULL */
} Convention;

enum { FEW_LEVELS = 12, NOTED_NUMERALS = 32 };

/* What one reading has met. Start from {0}. */
typedef struct {
  size_t numerals, dates, words;
  size_t codes;        /* numerals such as 038.9, and words such as V58.6 */
  size_t initials;     /* words of two letters */
  Sighting code, twin; /* the twin is a numeral that its file also has with other zeros */
  PlaceCodes places;
  size_t markers[MARKER_DASH + 1]; /* cells, by marker_bit */
  bool has_plus, has_measures, has_potassium, has_chloride;
  bool needs_every_digit; /* see number.h */
  size_t zeros_length;    /* of the latest fraction such as .00, or 0 */
  const char *zeros_path;

  struct {
    double value;
    size_t decimals;
    const char *path;
  } noted[NOTED_NUMERALS];
  size_t noted_count; /* one too many once there are more different numerals */
  size_t renotings;   /* how often a noted value has come with other decimals than the last time */

  Sighting orders[ORDER_COUNT]; /* a date that shows each, and under ORDER_UNKNOWN one that may be
                                   either */
} Evidence;

Convention convention_usual(Wanted wanted);
/* The bit for a text that text_is_missing accepts, or 0. */
unsigned marker_bit(const char *text);

void evidence_add_word(Evidence *evidence, const char *word);
void evidence_add_zeros(Evidence *evidence, size_t length, const char *path);
/* Gives whether the same file has had that value with another number of decimals. */
bool evidence_note_numeral(Evidence *evidence, const char *text, double value, const char *path);

/* The markers that the other cells show to be words, whether or not the column has any. */
unsigned convention_shown_markers(const Convention *convention, const Evidence *evidence);
/* Changes the convention to fit the evidence, and gives whether the cells would now read otherwise.
 * `word_levels` is the number of different words. */
bool convention_settle(Convention *convention, const Evidence *evidence, size_t word_levels);
/* Whether the dates cannot be read without being told their order. */
bool convention_lacks_order(const Convention *convention, const Evidence *evidence);

#endif
