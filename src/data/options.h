/* What a user asks of the data: the DATA paths and the data flags. */
#ifndef HANSA_DATA_OPTIONS_H
#define HANSA_DATA_OPTIONS_H

#include <stdint.h>

#include "base/error.h"
#include "data/attachments.h"

/* The values of a repeatable flag, as they were typed. */
typedef struct {
  const char *const *items;
  size_t count;
} Names;

struct BatchColumns;
struct Table;
struct Examples;
struct Dataset;

/* Lets a site look at what has been read, and change it. */
typedef struct Review {
  /* Before the labels become classes. */
  bool (*labels)(struct Review *review, const struct Table *table, const struct Examples *examples,
                 const struct Dataset *dataset, Error *error);
  /* Once rows have been held out, and before a table's cells are scaled and encoded. */
  bool (*rows)(struct Review *review, struct Table *table, struct Examples *examples,
               struct Dataset *dataset, Error *error);
} Review;

enum { MAX_CALLER_FILTERS = 8 };

/* What a site adds to the flags that it and its coordinator have given. */
typedef struct {
  const char *name; /* all the rows are this one client's */
  /* No flag may reach a column in `withheld` or, if `offers_some`, one that is neither in `offered`
   * nor a label. */
  Names withheld, offered;
  bool offers_some;
  Names labels;
  /* The first filters are the site's own, and the next those that it offers. Both may read any
   * column. */
  size_t own_filter_count, free_filter_count;
  /* Optional: counts the rows that pass the site's own filters, by the set of the others that they
   * fail. For analysis, the rows that fail are then kept: see Origin. */
  size_t *rows_by_failures;
  struct json_object *readings; /* optional: an array that is added to. See table/readings.h */
  size_t min_rows;
  bool only_checks;                /* the rows are read for no job, so they need no label */
  bool takes_any_label;            /* one that the description lacks becomes NO_CLASS */
  Review *review;                  /* optional, as is each of its functions */
  struct json_object *description; /* once agreed. Without it or a schema, the data is inspected */
} SiteLimits;

/* The name of an error at a site that tells only of its columns, and of none of its rows. */
#define COLUMN_ERROR "column"
/* That of one at a site that quotes a word, which was found where a query needs numbers. */
#define WORD_ERROR "word"
/* That of one at a site whose table has no row that the job can use. */
#define NO_ROWS_ERROR "no rows"

typedef enum { PROTECTS_NOTHING, PROTECTS_CLIENTS, PROTECTS_EXAMPLES } Protects;

/* What differential privacy asks of the way that rows are read. */
typedef struct {
  /* One more such unit must move no other, so rows are held out and dealt by what they hold. */
  Protects unit;
  /* Held-out rows could not be scored, so none is unless asked, and nothing about the rows is
   * said. Text gets a fixed alphabet. */
  bool has_noise;
} DataPrivacy;

/* Start from {0}: NULL, 0 and false mean that a flag was not given. Strings are passed as typed
   and checked by dataset_load. Nothing here is used after it returns. */
typedef struct {
  Names paths;          /* DATA: tables, LEAF files, a SQLite file, a folder, or "synthetic" */
  Names client_columns; /* "@file" is the file's name */
  const char *positive; /* VALUE, or >N, >=N, <N, <=N */
  /* In these five, an item that is not a column's name is read as a list with commas. */
  Names labels, features, drop, categorical, numeric;
  Names where;                      /* COL=VALUE, with =, !=, <, <=, > or >= */
  const char *missing;              /* "impute" or "drop" */
  const char *task;                 /* its name, for the description */
  const struct BatchColumns *batch; /* the task's columns; without them, the label decides */
  Names test_paths;
  bool has_test_fraction; /* so that 0 can mean "no test rows" */
  double test_fraction;
  uint32_t test_every;
  const char *test_group; /* the column whose values are held out whole */
  const char *sheet;      /* of a workbook: its name, or its number from 1 */
  const char *date_order; /* "dmy" or "mdy" */
  bool may_lack_sheet;    /* `sheet` is only the one that a saved model was made from */
  bool no_header;
  bool keeps_cells; /* as in Dataset */
  const char *encoding;
  const char *delimiter; /* one character, or "tab" */
  const char *decimal;   /* "point" or "comma" */
  bool has_skip_lines;   /* so that 0 can mean "the header is the first line" */
  uint32_t skip_lines;
  Names missing_markers, not_missing;
  Names maps;       /* COL:FROM=TO */
  const char *text; /* the column whose characters are predicted */
  uint32_t sequence_length;
  const char *split;     /* of a SQLite file */
  const char *partition; /* such as "dirichlet:100,0.5" */
  const char *schema; /* a file of public facts, which then settles the columns and the classes */

  /* An earlier run's, which then settles the columns in place of a schema. It settles the labels
   * too, if they are the same. */
  struct json_object *description;
  struct RowSet *trained_rows; /* optional: a training adds its training rows, and an evaluation
                                  leaves those out */
  struct Pipes *pipes;         /* optional: for reading the same pipes again */

  size_t thread_count; /* for reading a table; 0 is one for each core */
  uint64_t seed;
  DataPrivacy privacy;
  const SiteLimits *site;
  const char *tokens;             /* only compared, between a site and its coordinator */
  const Attachments *attachments; /* may be NULL. Attached features are used in place */
  /* Told what the user should know, a sentence at a time, on the calling thread. May be NULL. */
  void (*warn)(void *context, const char *message);
  void *warn_context;
} DataOptions;

enum { WARNING_BYTES = 2048 };

void data_warn(const DataOptions *options, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
