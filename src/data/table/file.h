/* Reads one table, of any kind, as text: its header, and then a row at a time. */
#ifndef HANSA_DATA_TABLE_FILE_H
#define HANSA_DATA_TABLE_FILE_H

#include "data/readers/converter.h"
#include "data/readers/stream.h"
#include "data/table/layout.h"
#include "data/table/records.h"

enum { MAX_COLUMNS = 100000 };

typedef struct {
  size_t count, first_line;
} Tally;

static inline void tally_add(Tally *tally, size_t line) {
  if (tally->count++ == 0) tally->first_line = line;
}

/* What a file says of a column's values. Delimited text says nothing. */
typedef enum {
  STATED_NOTHING,
  STATED_NUMBERS, /* written with a decimal point and no marks between thousands */
  STATED_TEXT     /* strings or categories, so none is a number, whatever it looks like */
} StatedType;

typedef struct {
  const char *path;
  TableKind kind;
  Layout layout;
  const char **names;      /* as written, and perhaps empty or repeated */
  const StatedType *types; /* one for each column, or NULL */
  size_t column_count;

  const DataOptions *options;
  bool is_plain; /* a program wrote it, so every record is a row */
  bool has_header;
  bool keeps_empty_rows; /* as each is owed a prediction */
  Converter converter;   /* for any kind but delimited text, which is in `text` */
  TextStream text;
  size_t offset; /* of what the records have not been fed, in the text's chunk */
  Records records;
  LentColumns lent;
  size_t next;
  bool ended;
  Tally notes, short_rows, repeated_headers, totals;
} TableFile;

/* `piped` is the bytes to read in place of the file, or NULL. The names live in the arena. Close
 * the file even if this fails. */
bool table_file_open(TableFile *file, const DataRequest *request, const char *path,
                     const Value *piped, Known known, Arena *arena, Error *error);
/* The next row of data, which is valid until the next call. At the end it has no fields. */
bool table_file_next(TableFile *file, Record *row, Error *error);
void table_file_close(TableFile *file);

#endif
