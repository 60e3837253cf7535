/* Reads one table, of any kind, as text: its header, and then its rows, in pieces that threads can
 * split at once. */
#ifndef HANSA_DATA_TABLE_FILE_H
#define HANSA_DATA_TABLE_FILE_H

#include "base/text.h"
#include "data/readers/converter.h"
#include "data/readers/stream.h"
#include "data/records/delimited.h"
#include "data/table/layout.h"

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

typedef enum { PIECE_GOES_ON, PIECE_ENDS_FILE, PIECE_ENDS_TEXT, PIECE_IS_TOO_LONG } PieceEnd;

/* Some whole records of a file. Start from {0}, and end with records_destroy. */
typedef struct {
  Records records;
  PieceEnd end;
  QuoteEnd quote;
  bool is_split;
  size_t next; /* record */
} Piece;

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
  size_t offset; /* of what no piece has taken, in the text's chunk */
  Text rest;     /* what followed the last piece's cut */
  Piece head;    /* the first, until it is taken */
  LentColumns lent;

  /* What the pieces so far leave for the next. */
  RecordPlace gap;
  Records held;
  Tally notes, short_rows, repeated_headers, totals;
} TableFile;

/* `piped` is the bytes to read in place of the file, or NULL. The names live in the arena. Close
 * the file even if this fails. */
bool table_file_open(TableFile *file, const DataRequest *request, const char *path,
                     const Value *piped, Known known, Arena *arena, Error *error);
/* Each piece goes through these in turn, up to one that does not end with PIECE_GOES_ON. Only one
 * thread may cut at a time, and only one may enter a piece and take its rows, both in the file's
 * order. Any number may split. */
bool table_file_cut(TableFile *file, Piece *piece, Error *error);
bool table_file_split(const TableFile *file, Piece *piece, Error *error);
bool table_file_enter(TableFile *file, Piece *piece, Error *error);
/* The piece's next row of data, which is valid until it is cut again. Past the last, it has no
 * fields. */
bool table_file_next(TableFile *file, Piece *piece, Record *row, Error *error);
/* Once every row has been taken. It warns of the lines that were left out. */
bool table_file_finish(TableFile *file, Error *error);
void table_file_close(TableFile *file);

#endif
