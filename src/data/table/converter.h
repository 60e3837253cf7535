/* Reads a workbook, a JSON file or a statistics package's file through the converter, which runs as
 * a process of its own. A damaged file can make those formats' libraries crash, loop or take all
 * memory, and then only that process ends. Hansa also starts without loading them. */
#ifndef HANSA_DATA_TABLE_CONVERTER_H
#define HANSA_DATA_TABLE_CONVERTER_H

#include <sys/types.h>

#include "data/request.h"
#include "data/table/kind.h"
#include "data/table/records.h"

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

/* Stop it even if this fails. `piped` and `known_name` are as in table_file_open. */
bool converter_start(Converter *converter, const DataRequest *request, const char *path,
                     const Value *piped, TableKind kind, const char *known_name, Error *error);
/* Waits for the next record and adds it, or sets `ended`. The thread's activity can cancel it. */
bool converter_next(Converter *converter, Records *records, bool *ended, Error *error);
/* Also takes one that is all zero. */
void converter_stop(Converter *converter);

#endif
