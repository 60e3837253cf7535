/* Gathers what is wrong with a table's cells, so that one message can name it all, with the flags
 * that would get past it. */
#ifndef HANSA_DATA_TABLE_FAULTS_H
#define HANSA_DATA_TABLE_FAULTS_H

#include "base/text.h"
#include "data/levels.h"

/* Where a cell was met. */
typedef struct {
  const char *path, *text; /* NULL if none has been */
  size_t line;
} Sighting;

typedef struct {
  const char *path, *text;
  const char *column;
  size_t line; /* or 0 */
} Fault;

/* A flag or a clause that gets past one fault. */
typedef struct {
  size_t fault;
  const char *text;
  bool is_flag;
} Cure;

/* Start from {.flags.arena = arena}, which then holds the texts. */
typedef struct {
  LIST(Fault) items;
  Levels flags, advice; /* each once */
  LIST(Cure) cures;     /* the same, for each fault that they follow */
  bool is_draft;        /* they will be moved, and repeats dropped only then */
} Faults;

/* Adds "line N has 'TEXT' in 'COLUMN', " and then the rest. */
bool faults_add(Faults *faults, Sighting cell, const char *column, Error *error, const char *format,
                ...) PRINTF_LIKE(5, 6);
/* Adds a whole clause, about the file or a column of it. It empties the text. */
bool faults_add_text(Faults *faults, const char *path, const char *column, Text *text,
                     Error *error);
/* Quotes the value for a shell. */
bool faults_add_flag(Faults *faults, const char *name, const char *value, Error *error);
/* Adds --map COLUMN:FROM=TO. */
bool faults_add_map(Faults *faults, const char *column, const char *from, const char *to,
                    Error *error);
/* The flag that gets past a word among a column's numbers. */
bool faults_add_flag_for_word(Faults *faults, const char *column, const char *word, Error *error);
/* Any other cure, as a clause. */
bool faults_add_advice(Faults *faults, const char *advice, Error *error);
/* Adds a draft's faults and cures in the order of their lines, and clears it. */
bool faults_move(Faults *faults, Faults *draft, Error *error);

/* Fails if there are any. */
bool faults_refuse(const Faults *faults, Error *error);
bool faults_warn(const Faults *faults, const DataOptions *options, Error *error);
/* Leaves them empty, and ready for more. */
void faults_clear(Faults *faults);

#endif
