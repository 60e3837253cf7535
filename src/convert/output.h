/* Writes the converter's messages, and holds them to the limits on a row and on a table. */
#ifndef HANSA_CONVERT_OUTPUT_H
#define HANSA_CONVERT_OUTPUT_H

#include "base/text.h"
#include "convert/convert.h"
#include "data/readers/conversion.h"

typedef struct {
  const Conversion *conversion;
  FILE *messages;
  uint64_t room; /* before the limit on the table's unpacked size */
  Text row;
  bool is_too_long;
} Output;

/* A TypeLetter for each column. */
bool output_types(Output *output, const char *letters, size_t count, Error *error);
/* Each adds a cell to the row. A failure is reported at the row's end. */
void output_cell(Output *output, const char *text);
/* A number in a column of that type. Among text it takes the decimal mark that the user named. */
void output_number(Output *output, const char *text, TypeLetter type);
bool output_end_row(Output *output, size_t line, Error *error);
/* The message goes on from the file's name. */
void output_warn(Output *output, const char *format, ...) PRINTF_LIKE(2, 3);
/* With the error, unless it is NULL. */
void output_finish(Output *output, const Error *failure);

/* Says that the file is damaged in that way, and gives false. */
bool refuse_damaged(const Conversion *conversion, Error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
