#include "convert/output.h"

#include <string.h>

#include "base/file.h"
#include "data/table/file.h"

static void send(const Output *output, MessageKind kind, uint64_t number, const char *bytes,
                 size_t length) {
  MessageHead head = {kind, (uint32_t)length, number};
  fwrite(&head, sizeof head, 1, output->messages);
  if (length > 0) fwrite(bytes, 1, length, output->messages);
}

bool output_types(Output *output, const char *letters, size_t count, Error *error) {
  if (count == 0) return fail(error, HANSA_DATA_ERROR, "'%s' is empty", output->conversion->path);
  send(output, MESSAGE_TYPES, 0, letters, count);
  return true;
}

void output_cell(Output *output, const char *text) {
  if (output->is_too_long) return;
  size_t size = strlen(text) + 1;
  output->is_too_long = output->row.count + size > MAX_RECORD_BYTES;
  if (!output->is_too_long) text_add_bytes(&output->row, text, size);
}

void output_number(Output *output, const char *text, TypeLetter type) {
  size_t start = output->row.count;
  output_cell(output, text);
  if (type == LETTER_NUMBERS || !output->conversion->has_decimal_comma) return;
  for (size_t at = start; at < output->row.count; at++)
    if (output->row.items[at] == '.') output->row.items[at] = ',';
}

bool output_end_row(Output *output, size_t line, Error *error) {
  Text *row = &output->row;
  const char *path = output->conversion->path;
  if (row->failed) return text_finish(row, error) != NULL;
  if (output->is_too_long)
    return fail(error, HANSA_LIMIT_ERROR, "'%s': line %zu is a row past the limit of %d MiB", path,
                line, MAX_RECORD_BYTES >> 20);
  if (row->count > output->room) return refuse_unpacked_size(path, "save it as CSV", error);
  output->room -= row->count;
  send(output, MESSAGE_ROW, line, row->items, row->count);
  row->count = 0;
  return !ferror(output->messages) || fail_file("pass on", path, error);
}

void output_warn(Output *output, const char *format, ...) {
  char what[1024], message[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  snprintf(message, sizeof message, "'%s': %s", output->conversion->path, what);
  send(output, MESSAGE_WARNING, 0, message, strlen(message) + 1);
}

void output_finish(Output *output, const Error *failure) {
  if (failure != NULL) {
    char both[sizeof failure->message + sizeof failure->hint];
    int length = snprintf(both, sizeof both, "%s%c%s", failure->message, '\0', failure->hint);
    send(output, MESSAGE_ERROR, failure->status, both, (size_t)length + 1);
  } else {
    send(output, MESSAGE_END, 0, NULL, 0);
  }
  fflush(output->messages);
  memory_free(output->row.items);
}

bool refuse_damaged(const Conversion *conversion, Error *error, const char *format, ...) {
  char fault[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  error_set(error, HANSA_DATA_ERROR, "'%s' cannot be read as %s: %s", conversion->path,
            table_kind_name(conversion->kind), fault);
  return fail_hint(error, "copy it again, or save it again from the program that made it");
}
