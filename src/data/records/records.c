#include "data/records/records.h"

#include <string.h>

/* The length of the padding character at `at`, or 0. */
static size_t padding_at(const char *at, size_t room) {
  if (room >= 1 && (*at == ' ' || *at == '\0' || (*at >= '\t' && *at <= '\r'))) return 1;
  return room >= 2 && memcmp(at, "\u00a0", 2) == 0 ? 2 : 0;
}

String field_trim(String field) {
  const char *text = field.bytes, *end = text + field.length;
  for (size_t step; (step = padding_at(text, (size_t)(end - text))) > 0;) text += step;
  while (end > text) {
    size_t step = padding_at(end - 1, 1);
    if (step == 0 && end - text >= 2 && padding_at(end - 2, 2) == 2) step = 2;
    if (step == 0) break;
    end -= step;
  }
  return (String){text, (size_t)(end - text)};
}

static bool add_field(Records *records, const char *text, Error *error) {
  String field = field_trim((String){text, strlen(text)});
  size_t at = records->bytes.count;
  if (!list_reserve(&records->bytes, at + field.length + FIELD_SLACK_BYTES, error) ||
      !list_push(&records->starts, (uint32_t)at, error))
    return false;
  char *bytes = records->bytes.items;
  for (size_t i = 0; i < field.length; i++)
    if (field.bytes[i] != '\r')
      bytes[at++] = field.bytes[i];
    else if (field.bytes[i + 1] != '\n')
      bytes[at++] = '\n';
  memset(bytes + at, 0, FIELD_SLACK_BYTES);
  records->bytes.count = at + 1;
  return true;
}

bool records_add(Records *records, const char *fields, size_t length, size_t line, Error *error) {
  RecordPlace place = {line, .first_field = (uint32_t)records->starts.count};
  for (size_t at = 0; at < length; at += strlen(fields + at) + 1, place.field_count++)
    if (!add_field(records, fields + at, error)) return false;
  return list_push(&records->places, place, error);
}

bool records_prepend(Records *records, const Record *record, Error *error) {
  RecordPlace place = {record->line, (uint32_t)records->starts.count,
                       .field_count = (uint32_t)record->count};
  for (size_t i = 0; i < record->count; i++)
    if (!add_field(records, record_field(record, i), error)) return false;
  if (!list_push(&records->places, place, error)) return false;
  RecordPlace *places = records->places.items;
  memmove(places + 1, places, (records->places.count - 1) * sizeof *places);
  places[0] = place;
  return true;
}

void records_clear(Records *records, size_t line) {
  records->bytes.count = records->starts.count = records->places.count = 0;
  records->open = (RecordPlace){.line = records->line = line};
}

void records_destroy(Records *records) {
  memory_free(records->bytes.items);
  memory_free(records->starts.items);
  memory_free(records->places.items);
}
