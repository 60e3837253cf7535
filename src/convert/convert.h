/* The converter turns a workbook, a JSON file or a statistics package's file into the messages of
 * data/readers/conversion.h. It is a program of its own, for the reasons in data/table/converter.h.
 */
#ifndef HANSA_CONVERT_CONVERT_H
#define HANSA_CONVERT_CONVERT_H

#include <stdio.h>

#include "data/options.h"
#include "data/readers/table_kind.h"

/* A text that the user did not give is NULL. */
typedef struct {
  TableKind kind;
  const char *path; /* for messages, and to find what lies beside the file */
  int file;
  uint64_t file_bytes;
  const char *sheet, *encoding, *known_name;
  bool no_header, has_skip_lines, has_decimal_comma;
  uint32_t skip_lines;
  Names wishes; /* see ARGUMENT_WISHES */
} Conversion;

/* The last message is the end or an error. Gives whether it was the end. */
bool convert(const Conversion *conversion, FILE *messages, Error *error);

#endif
