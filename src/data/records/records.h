/* Records of fields, which are split from delimited text or which come ready split. */
#ifndef HANSA_DATA_RECORDS_RECORDS_H
#define HANSA_DATA_RECORDS_RECORDS_H

#include <stdint.h>

#include "base/list.h"
#include "data/records/lent_columns.h"

enum { MAX_RECORD_BYTES = 64 * 1024 * 1024 };
/* This many bytes can be read from a field's NUL on, unless the record has lent columns. */
enum { FIELD_SLACK_BYTES = 8 };

/* Fields have no padding, and their line ends are LF. */
typedef struct {
  const char *bytes;
  const uint32_t *starts;
  size_t count, line;
  const LentColumns *lent; /* or NULL */
  size_t lent_row;
} Record;

/* "" past the last. */
static inline const char *record_field(const Record *record, size_t index) {
  if (index >= record->count) return "";
  if (record->lent == NULL) return record->bytes + record->starts[index];
  LentColumn *column = &record->lent->items[index];
  return column->numbers != NULL ? lent_column_spell(column, record->lent_row)
                                 : record->bytes + record->starts[column->field];
}

typedef struct {
  size_t line;
  uint32_t first_field, field_count;
  uint32_t blank_lines, empty_records; /* that were left out just before it */
} RecordPlace;

/* The records met so far, leaving out those with nothing in them. Start from {0}. */
typedef struct {
  LIST(char) bytes;
  LIST(uint32_t) starts;
  LIST(RecordPlace) places;
  RecordPlace open; /* the record that has not ended yet */
  size_t line;      /* where the next field starts */
} Records;

static inline bool may_be_padding(char byte) { return (signed char)byte <= ' '; }
/* Takes the padding off both ends. */
String field_trim(String field);

/* Adds a record whose fields each end with a NUL, even if all are empty. */
bool records_add(Records *records, const char *fields, size_t length, size_t line, Error *error);
/* Puts a copy of another's record before the first. */
bool records_prepend(Records *records, const Record *record, Error *error);

/* Valid until the records next change. */
static inline Record records_at(const Records *records, size_t index) {
  RecordPlace place = records->places.items[index];
  return (Record){records->bytes.items, records->starts.items + place.first_field,
                  place.field_count, place.line, .lent = NULL};
}

/* Keeps their memory, for records that start on that line. */
void records_clear(Records *records, size_t line);
void records_destroy(Records *records);

#endif
