/* A Stata, SPSS or SAS file as ReadStat parses it, and the decoding of its strings. */
#ifndef HANSA_CONVERT_VARIABLES_PARSER_H
#define HANSA_CONVERT_VARIABLES_PARSER_H

#include <iconv.h>
#include <readstat.h>

#include "convert/output.h"

typedef struct {
  const Conversion *conversion;
  bool is_catalogue;     /* of SAS formats */
  size_t set_name_bytes; /* at most. A damaged Stata file's name of labels has no NUL */
  int64_t row_count;     /* that the file states, or -1 */
  int stata_version;     /* of its format, or 0 */

  off_t offset, buffer_offset;
  ssize_t buffer_length;
  char buffer[32 * 1024];

  char encoding[64];
  bool has_unknown_encoding; /* ReadStat does not know the one that the file states */
  bool may_be_utf8;          /* a string that is valid UTF-8 is taken as that */
  iconv_t decoder;
  Text decoded;
} Parser;

/* Reads the file's header. Destroy the parser even if this fails. */
bool parser_start(Parser *parser, const Conversion *conversion, bool is_catalogue, Error *error);
/* Calls the handlers with the context. One that fails sets `error`, and aborts. Strings come in
 * the file's own encoding. */
bool parser_run(Parser *parser, readstat_callbacks_t handlers, void *context, Error *error);
/* Refuses a Stata variable whose labels or strings ReadStat 1.1.8 would lose without a word. */
bool parser_check_variable(const Parser *parser, const readstat_variable_t *variable,
                           bool has_labels, Error *error);
/* Since SPSS 21, the low end of LO THRU -1 has the bits of a missing value. ReadStat 1.1.8 takes it
 * for one, and so finds nothing in that range. Each pass makes its variables anew. */
void parser_repair_missing(readstat_variable_t *variable);
/* As UTF-8, valid until the next call. NULL on failure. It takes NULL for "". */
const char *parser_decode(Parser *parser, const char *string, Error *error);
void parser_destroy(Parser *parser);

#endif
