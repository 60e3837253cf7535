/* Reads the columns that `analyze describe`, `crosstab` or `correlation` asks for, in one pass,
 * and gives each row its group. A simulation and a site read them in the same way. */
#ifndef HANSA_CLIENTS_TABULATION_GROUPED_FRAME_H
#define HANSA_CLIENTS_TABULATION_GROUPED_FRAME_H

#include "data/table/frame.h"
#include "jobs/query_options.h"

/* A column of numbers that has no more values than this may be shown as categories. */
enum { FEW_NUMBERS = 5 };

typedef struct {
  const Column *about;
  const double *cells;
  size_t place;  /* in the order that was asked for */
  bool has_many; /* numbers that are not to be levels */
  Levels levels; /* its words, or else the spellings of its few numbers */
  double few[FEW_NUMBERS];
} ChosenColumn;

/* A name that was typed, and that a site gives nothing for. */
typedef struct {
  const char *name;
  bool is_absent;      /* else the site has the column, and keeps it */
  const char *nearest; /* of those that it offers, or "" */
} Unanswered;

typedef LIST(const char *) NameList;

/* Start from {0}, and end with grouped_frame_destroy. It must not move. */
typedef struct {
  Frame frame;
  Dataset *dataset;
  Arena arena;
  LIST(ChosenColumn) columns;
  LIST(Unanswered) unanswered;
  NameList group_by; /* as the table spells them */
  Levels groups;     /* named as for any query, so "" has the rows that lack one */
  uint32_t *group_of;

  /* These are set only while it is read. */
  const QueryOptions *query;
  const DataOptions *data;
  NameList names;
  LIST(ColumnAsk) asks;
} GroupedFrame;

bool query_is_tabulated(const char *name);

bool grouped_frame_read(GroupedFrame *grouped, const QueryOptions *query, const DataOptions *data,
                        Error *error);
void grouped_frame_destroy(GroupedFrame *grouped);

/* Sets NULL if it has none of that name, in any case. */
bool grouped_frame_find(const GroupedFrame *grouped, const char *name, const ChosenColumn **column,
                        Error *error);

static inline bool chosen_has_words(const ChosenColumn *column) {
  return column->about->use == COLUMN_CATEGORY;
}

/* The level's code, for a row that has a value and that no filter leaves out. */
static inline uint32_t chosen_level(const ChosenColumn *column, size_t row) {
  if (chosen_has_words(column)) return (uint32_t)column->cells[row];
  uint32_t code = 0;
  while (column->few[code] != column->cells[row]) code++;
  return code;
}

#endif
