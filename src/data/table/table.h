/* Turns delimited files into features and labels, in four steps: plan each column's use, read the
 * cells, classify the columns, and encode them. */
#ifndef HANSA_DATA_TABLE_TABLE_H
#define HANSA_DATA_TABLE_TABLE_H

#include "data/examples.h"
#include "data/table/cell_reader.h"
#include "data/table/header.h"

/* Where a word was first met. */
typedef struct {
  const char *path, *text;
  size_t line;
} Sighting;

/* What --map puts in place of a cell. */
typedef struct Respelling {
  const char *from, *to;
  const struct Respelling *next;
} Respelling;

typedef struct {
  Column about;
  const Respelling *respellings;
  bool chosen;      /* named by a flag as a feature, so never left out unasked */
  bool categorical; /* its numbers are read as words */
  bool unnamed, filtered, withheld;
  size_t field; /* in the file being read */
  Marks marks;
  Levels words; /* stops growing past MAX_LEVELS */
  size_t number_count, word_count;
  Sighting first_word;
} TableColumn;

/* As a delimiter at the end of each line leaves. */
static inline bool table_column_is_padding(const TableColumn *column) {
  return column->unnamed && column->number_count + column->word_count == 0;
}

typedef struct {
  TableColumn *column;
  Condition condition;
  const char *typed;
  size_t refused;
} Filter;

/* A column whose numbers go to a plain column of the batch. */
typedef struct {
  TableColumn *column;
  size_t target;
} PlainSource;

typedef struct Table {
  TableColumn *columns; /* the first file's */
  size_t column_count;
  LIST(TableColumn *) labels;    /* those that become STORED_LABELS */
  LIST(PlainSource) plain;       /* in the order of the batch */
  TableColumn *text;             /* or NULL */
  TableColumn *observed, *group; /* for analysis; either may be NULL */
  LIST(TableColumn *) clients;   /* NULL stands for the file's name */
  LIST(Filter) filters;
  LIST(TableColumn *) stored; /* those that may become features */
  LIST(Cell) cells;           /* for each example, one for each stored column */
} Table;

/* Reads the request's tables and test tables. Destroy the table even if this fails. */
bool table_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                Error *error);
void table_destroy(Table *table);

/* Gives each column of the first file its use, by the flags or by the data set's saved schema. */
bool table_plan(const DataRequest *request, Dataset *dataset, const TableFile *file, Header *header,
                Table *table, Error *error);
/* Decides which stored columns are numbers, categories or of no use, and drops rows if asked. */
bool table_classify(const DataRequest *request, Table *table, Examples *examples, Error *error);
/* Scales and encodes the cells, which become the data set's features. */
bool table_encode(const DataRequest *request, Table *table, const Examples *examples,
                  Dataset *dataset, Error *error);
/* Warns of each column that all but gives the label. The cells are not yet encoded. */
bool table_report_leaks(const DataRequest *request, const Table *table, const Dataset *dataset,
                        Error *error);

#endif
