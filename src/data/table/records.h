/* Records of fields, which libcsv splits from delimited text or which come ready split. */
#ifndef HANSA_DATA_TABLE_RECORDS_H
#define HANSA_DATA_TABLE_RECORDS_H

#include <csv.h>
#include <stdint.h>

#include "base/list.h"
#include "data/table/lent_columns.h"

enum { MAX_RECORD_BYTES = 64 * 1024 * 1024 };

/* Fields have no padding, and their line ends are LF. */
typedef struct {
  const char *bytes;
  const uint32_t *starts;
  size_t count, line;
  const LentColumns *lent; /* or NULL */
} Record;

/* "" past the last. */
static inline const char *record_field(const Record *record, size_t index) {
  if (index >= record->count) return "";
  if (record->lent == NULL) return record->bytes + record->starts[index];
  const LentColumn *column = &record->lent->items[index];
  return column->numbers != NULL ? lent_column_spell(record->lent, index)
                                 : record->bytes + record->starts[column->field];
}

typedef struct {
  size_t first_field, field_count, line;
  size_t blank_lines, empty_records; /* that were left out just before it */
} RecordPlace;

/* The records met so far, leaving out those with nothing in them. */
typedef struct {
  struct csv_parser parser;
  LIST(char) bytes;
  LIST(uint32_t) starts;
  LIST(RecordPlace) places;
  RecordPlace open; /* the record that has not ended yet */
  size_t line;
  bool after_return, may_span_lines, open_has_text, ok;
  Error *error;
} Records;

/* Unless `strict`, a misplaced quote is taken as text. */
void records_start(Records *records, char delimiter, size_t line, bool strict);
/* An error's message goes on from the name of a file. */
bool records_feed(Records *records, const char *text, size_t length, Error *error);
bool records_finish(Records *records, Error *error);
/* Adds a record whose fields each end with a NUL, even if all are empty. It may change them. The
 * records need not have been started. */
bool records_add(Records *records, char *fields, size_t length, size_t line, Error *error);
/* Valid until the records next change. */
Record records_at(const Records *records, size_t index);
void records_forget(Records *records, size_t count);
void records_destroy(Records *records);

#endif
