/* Turns tables into features and labels, in four steps: plan each column's use, read the cells,
 * classify the columns, and encode them. */
#ifndef HANSA_DATA_TABLE_TABLE_H
#define HANSA_DATA_TABLE_TABLE_H

#include <string.h>

#include "base/threads/pool.h"
#include "data/examples.h"
#include "data/table/filter.h"
#include "data/table/header.h"

/* What --map puts in place of a cell. */
typedef struct Respelling {
  const char *from, *to;
  const struct Respelling *next;
} Respelling;

/* What one reading has stored of a column. Start from {.words.arena = arena}. */
typedef struct {
  Levels words;                    /* stops growing past table_column_most_words */
  LIST(uint32_t) codes;            /* by a word's spelling: 1 + its code, or 0 */
  size_t number_count, word_count; /* dates count as numbers */
  Sighting first_word;
  double low, high;
  bool is_rounded;  /* float32 does not hold some number exactly */
  size_t gap_count; /* of the file being read */
  bool has_huge;    /* some number is too large for float32 */
} StoredCells;

typedef struct {
  Column about;
  const Respelling *respellings;
  bool chosen; /* named by a flag as a feature, so never left out unasked */
  bool unnamed, withheld, is_label;
  bool is_needed; /* in every file, even if it is left out */
  size_t field;   /* in the file being read */
  bool is_copied; /* that file lends its numbers to a frame whole */
  bool has_fault; /* for a filter or for the task */
  ColumnReader reader;
  StoredCells stored;
} TableColumn;

static inline const char *table_column_text(const TableColumn *column, const Record *row) {
  const char *text = record_field(row, column->field);
  const Respelling *other = column->respellings;
  while (other != NULL && strcmp(other->from, text) != 0) other = other->next;
  return other != NULL ? other->to : text;
}

static inline uint32_t table_column_most_words(const TableColumn *column) {
  return column->is_label ? MAX_CLASSES : MAX_LEVELS;
}

static inline size_t table_column_count_cells(const TableColumn *column) {
  return column->stored.number_count + column->stored.word_count;
}

/* As a delimiter at the end of each line leaves. */
static inline bool table_column_is_padding(const TableColumn *column) {
  return column->unnamed && table_column_count_cells(column) == 0;
}

typedef struct {
  TableColumn *column;
  Filter filter;
} ColumnFilter;

/* A column whose words name a row's client or group, whatever else it is read for. */
typedef struct {
  TableColumn *column; /* NULL stands for the file's name */
  ColumnReader reader;
} NamePart;

typedef LIST(NamePart) NameParts;

/* A column whose numbers go to a plain column of the batch. */
typedef struct {
  TableColumn *column;
  size_t target;
} PlainSource;

/* A reader that is in use, and where its cells come from. */
typedef struct {
  ColumnReader *reader;
  TableColumn *column;
} ColumnSource;

typedef struct Table {
  TableColumn *columns; /* the first file's */
  size_t column_count;
  LIST(TableColumn *) labels; /* those that become STORED_LABELS */
  LIST(PlainSource) plain;    /* in the order of the batch */
  TableColumn *text;          /* or NULL */
  TableColumn *observed;      /* for analysis, or NULL */
  NameParts clients, groups;
  LIST(ColumnFilter) filters;
  LIST(TableColumn *) ids;    /* those that each row is tagged with: see ids.h */
  LIST(TableColumn *) stored; /* those that may become features */
  LIST(ColumnSource) sources; /* all of the above that read cells */
  LIST(Cell) cells;           /* for each example, one for each stored column */
  Faults faults;
  Pool *pool; /* once a file has been long enough to need one */
  /* Only where the request is checked: */
  LIST(const char *) absent; /* the columns that the schema or the task needs, and that it lacks */
  LIST(Sighting) places;     /* of each example, with no text */
} Table;

/* The stored columns are dealt into lanes, which threads may read at once. */
enum { MAX_LANES = 32 };

static inline size_t table_count_lanes(const Table *table) {
  return table->stored.count < MAX_LANES ? table->stored.count : MAX_LANES;
}

/* The slot of its first column, which is one past that of the last of the lane before. */
static inline size_t table_lane_start(const Table *table, size_t lane) {
  return lane * table->stored.count / table_count_lanes(table);
}

/* Reads the request's tables and test tables. Destroy the table even if this fails. */
bool table_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                Error *error);
void table_destroy(Table *table);

/* Gives each column of the first file its use, by the flags or by the data set's saved schema. */
bool table_plan(const DataRequest *request, Dataset *dataset, const TableFile *file, Header *header,
                Table *table, Error *error);
/* Decides which stored columns are numbers, categories or of no use, refuses the table if it has
 * faults, and drops rows if asked. */
bool table_classify(const DataRequest *request, Table *table, Examples *examples, Error *error);
/* Scales and encodes the cells, which become the data set's features. */
bool table_encode(const DataRequest *request, Table *table, const Examples *examples,
                  Dataset *dataset, Error *error);
/* Warns of each column that all but gives the label. The cells are not yet encoded. */
bool table_report_leaks(const DataRequest *request, const Table *table, const Dataset *dataset,
                        Error *error);

#endif
