/* What every reader produces: rows as the source holds them, before any split or partition. */
#ifndef HANSA_DATA_EXAMPLES_H
#define HANSA_DATA_EXAMPLES_H

#include "data/batch_columns.h"
#include "data/levels.h"

/* Each level of a feature widens every row, and a label's class does not. */
enum { MAX_ROWS = INT32_MAX, MAX_LEVELS = 10000, MAX_CLASSES = 1000000 };

/* A finite number, a word or nothing, in four bytes. The last two are NaNs that carry a code, so
   a table is read in one pass, in the space of its features, before its columns' kinds are known.
 */
typedef union {
  float number;
  uint32_t bits;
  int32_t class_index; /* labels only, once their classes are known */
} Cell;

enum { CELL_FIRST_WORD = 0x7FC00000, CELL_MISSING = 0x7FFFFFFF };

static inline Cell cell_of_word(uint32_t code) { return (Cell){.bits = CELL_FIRST_WORD + code}; }
static inline bool cell_is_number(Cell cell) { return (cell.bits & INT32_MAX) < CELL_FIRST_WORD; }
static inline bool cell_is_missing(Cell cell) { return cell.bits == CELL_MISSING; }
static inline uint32_t cell_word(Cell cell) { return cell.bits - CELL_FIRST_WORD; }
/* From this size, neighbouring whole numbers can become the same cell. */
static inline bool is_long_code(double number) { return number >= 0x1p24 || number <= -0x1p24; }

/* Turns the numbers among `count` cells, `stride` apart, into words. Stops early once there are
   more than MAX_CLASSES. */
bool cells_spell_numbers(Cell *cells, size_t count, size_t stride, Levels *words, Error *error);

/* The source's own test rows, if it has any, are numbered after the others. */
typedef struct Examples {
  Arena *arena; /* the data set's */
  size_t count, test_count;
  bool reads_test; /* the rows that are added now are test rows */
  Shape example;
  const float *features, *test_features; /* in the arena */
  LIST(Cell) labels; /* label_width for each row of both kinds; none is missing */
  size_t label_width;
  Names label_columns;         /* their names, if a table has them */
  const double *label_origins; /* taken off their numbers, if a table has them */
  Levels label_words;
  const char *label_name;
  bool labels_are_integers; /* by their type, which suggests classes however many there are */
  LIST(uint32_t) owners;    /* each row's code in `clients`; empty if the source has no clients */
  Levels clients;
  LIST(float)
  values; /* the features of both kinds of row, from a reader that gives one at a time */
  /* Hashes that a table's rows carry, tag_width each: of their ids, and last of where the row
   * stands, if the options have `trained_rows`. */
  LIST(uint64_t) tags;
  size_t tag_width;
  LIST(char) characters; /* for text, in place of features and labels: each row's, in UTF-8 */
  LIST(size_t) text_ends;
  BatchColumns *batch;                 /* the data set's */
  LIST(char) plain[MAX_BATCH_COLUMNS]; /* the rows of each of its plain columns */
} Examples;

enum { NO_TAG };

static inline uint64_t examples_tag(const Examples *examples, size_t row, size_t place) {
  return examples->tags.items[row * examples->tag_width + place];
}

Examples examples_start(Arena *arena, BatchColumns *batch);
void examples_destroy(Examples *examples);

/* For readers of arrays: adds the training rows or, once there are those, the test rows.
 * `features` has the rows as its first axis. */
bool examples_add_rows(Examples *examples, const char *path, const Shape *features, Error *error);
/* Each adds room for those rows' labels or plain values, and returns it to be filled in. */
Cell *examples_add_labels(Examples *examples, size_t row_count, Error *error);
void *examples_add_plain(Examples *examples, size_t column, size_t byte_count, Error *error);
/* Sets the features of the rows that were added last. */
void examples_set_features(Examples *examples, const float *features);
/* Room for features that lives as long as the examples' arena, and is not zeroed. */
float *examples_allocate_features(Examples *examples, size_t row_count, Error *error);

/* For readers that give a row at a time, all training rows first. */
bool examples_count_row(Examples *examples, Error *error);
bool examples_add_owner(Examples *examples, const char *id, size_t length, Error *error);
bool examples_add_text(Examples *examples, const char *text, size_t length, Error *error);
bool examples_add_number_label(Examples *examples, double number, Error *error);
bool examples_add_word_label(Examples *examples, const char *word, size_t length, Error *error);
bool examples_add_value(Examples *examples, double value, Error *error);
/* Counts a row whose text, or whose values and label, have been added. */
bool examples_end_row(Examples *examples, Error *error);
/* Makes the values the features, once all rows are in. */
bool examples_keep_values(Examples *examples, Error *error);

#endif
