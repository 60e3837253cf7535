/* What Hansa and its converter say to each other. The converter is the program in src/convert. It
 * is given a table of any kind but delimited text as its standard input, and writes messages. */
#ifndef HANSA_DATA_READERS_CONVERSION_H
#define HANSA_DATA_READERS_CONVERSION_H

#include <stdint.h>

#define CONVERTER_NAME "hansa-convert"

/* The places of its arguments. One that the user did not give is empty. */
enum {
  ARGUMENT_VERSION = 1,
  ARGUMENT_KIND, /* a TableKind */
  ARGUMENT_PATH,
  ARGUMENT_SHEET,
  ARGUMENT_ENCODING,
  ARGUMENT_SKIP_LINES,
  ARGUMENT_NO_HEADER,
  ARGUMENT_DECIMAL_COMMA,
  ARGUMENT_KNOWN_NAME,
  /* Each from here on is a letter and a text: LETTER_NUMBERS or LETTER_TEXT and a column that a
   * model takes so, or LETTER_NOT_MISSING and a value. LETTER_BY_LABELS, alone, says that no row
   * may help to decide what a variable holds. LETTER_ANY_SHEET, alone, says that a workbook which
   * lacks the sheet is read as if none were named. */
  ARGUMENT_WISHES
};

enum { LETTER_NOT_MISSING = '=', LETTER_BY_LABELS = '*', LETTER_ANY_SHEET = '?' };

/* For each StatedType. An attached table's types have the same letters. */
typedef enum { LETTER_NOTHING = '-', LETTER_NUMBERS = 'n', LETTER_TEXT = 't' } TypeLetter;

typedef enum {
  MESSAGE_TYPES,   /* a letter for each column. It comes before any row */
  MESSAGE_ROW,     /* cells of UTF-8, each ending with a NUL. The first row has the names */
  MESSAGE_WARNING, /* a sentence and a NUL */
  MESSAGE_ERROR,   /* the cause, a NUL, the cure and a NUL */
  MESSAGE_END
} MessageKind;

/* `length` bytes follow it. */
typedef struct {
  uint32_t kind, length;
  uint64_t number; /* a row's line, or an error's status */
} MessageHead;

#endif
