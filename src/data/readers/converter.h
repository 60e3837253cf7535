/* Reads a workbook, a JSON file or a statistics package's file through the converter, which runs as
 * a process of its own. A damaged file can make those formats' libraries crash, loop or take all
 * memory, and then only that process ends. Hansa also starts without loading them. */
#ifndef HANSA_DATA_READERS_CONVERTER_H
#define HANSA_DATA_READERS_CONVERTER_H

#include <sys/types.h>

#include "data/dataset.h"
#include "data/readers/table_kind.h"
#include "data/records/records.h"
#include "data/request.h"

typedef struct {
  const DataOptions *options;
  const char *path;
  TableKind kind;
  pid_t process; /* or 0 */
  int pipe;
  LIST(char) received;
  size_t used;      /* of what has been received */
  LIST(char) types; /* a TypeLetter for each column, once there is a record */
} Converter;

/* What is known of a table before it is opened. Each may be NULL. */
typedef struct {
  const char *name; /* of one column, so a row that holds it is likely the header */
  /* A model's columns. They settle whether a value with a label is read as its number or its label,
   * which the file's own rows would otherwise do. */
  const Dataset *described;
} Known;

/* Stop it even if this fails. `piped` is the bytes that came from the path, or NULL. */
bool converter_start(Converter *converter, const DataRequest *request, const char *path,
                     const Value *piped, TableKind kind, Known known, Error *error);
/* Waits for the next record and adds it, or sets `ended`. The thread's activity can cancel it. */
bool converter_next(Converter *converter, Records *records, bool *ended, Error *error);
/* Also takes one that is all zero. */
void converter_stop(Converter *converter);

#endif
