/* Makes random rows with a study's columns, on which to try a job before sending it to sites. No
 * column is related to another. */
#ifndef HANSA_DATA_MADE_UP_H
#define HANSA_DATA_MADE_UP_H

#include "data/dataset.h"

typedef struct {
  const char *name;
  Names levels; /* which are equally common. With none, it holds numbers: */
  /* low + (high - low) * u ^ power for a uniform u, rounded, and then kept within the last two. */
  double low, high, power, least, most;
  int decimals;
  bool is_date, is_label;
} MadeUpColumn;

MadeUpColumn made_up_between(const char *name, double low, double high, bool is_whole,
                             bool is_date);
/* With about that mean and spread. The sums also show whether the numbers are whole, or a flag. */
MadeUpColumn made_up_like(const char *name, Moments moments, bool is_date);
/* For a column that a task takes as it is, and of which no more is known. */
MadeUpColumn made_up_for_task(const char *name, const BatchColumn *plain);
/* For a label that is known only by --positive. After a failure it has no name. */
MadeUpColumn made_up_for_test(const char *name, const char *positive, Arena *arena, Error *error);

/* Start from {0}, and end with made_up_destroy. */
typedef struct {
  LIST(MadeUpColumn) columns;
  const char *positive, *task; /* as the labels are read, or NULL */
  Arena arena;
} MadeUpRows;

void made_up_destroy(MadeUpRows *rows);
/* Adds the columns of options->schema, and any that the label or the task needs besides. */
bool made_up_from_schema(const DataOptions *options, MadeUpRows *rows, Error *error);
/* Adds them as CSV, with a header. */
bool made_up_write(const MadeUpRows *rows, size_t count, uint64_t seed, Text *text, Error *error);

#endif
