/* Gathers what is wrong with a table's cells, so that one message can name it all, with the flags
 * that would get past it. */
#ifndef HANSA_DATA_TABLE_FAULTS_H
#define HANSA_DATA_TABLE_FAULTS_H

#include "data/levels.h"

/* Where a cell was met. */
typedef struct {
  const char *path, *text; /* NULL if none has been */
  size_t line;
} Sighting;

typedef struct {
  const char *path, *text;
} Fault;

/* Start from {.flags.arena = arena}, which then holds the texts. */
typedef struct {
  LIST(Fault) items;
  Levels flags, advice; /* each once */
} Faults;

/* Adds "line N has 'TEXT' in 'COLUMN', " and then the rest. */
bool faults_add(Faults *faults, Sighting cell, const char *column, Error *error, const char *format,
                ...) PRINTF_LIKE(5, 6);
/* Quotes the value for a shell. */
bool faults_add_flag(Faults *faults, const char *name, const char *value, Error *error);
/* Any other cure, as a clause. */
bool faults_add_advice(Faults *faults, const char *advice, Error *error);

/* Fails if there are any. */
bool faults_refuse(const Faults *faults, Error *error);
bool faults_warn(const Faults *faults, const DataOptions *options, Error *error);
/* Leaves them empty, and ready for more. */
void faults_clear(Faults *faults);

#endif
