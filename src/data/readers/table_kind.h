/* Tells from a file's first bytes which program wrote it. */
#ifndef HANSA_DATA_READERS_TABLE_KIND_H
#define HANSA_DATA_READERS_TABLE_KIND_H

#include "base/file.h"
#include "values/value.h"

typedef enum {
  TABLE_DELIMITED,
  TABLE_WORKBOOK,
  TABLE_JSON,
  TABLE_STATA,
  TABLE_SPSS,
  TABLE_SPSS_PORTABLE,
  TABLE_SAS,
  TABLE_SAS_TRANSPORT,
  TABLE_KIND_COUNT
} TableKind;

/* Refuses, with the cure, a file of a well-known kind that is not read. `piped` is the bytes that
 * came from the path, or NULL. Without them a pipe is not looked at, and is called delimited. */
bool table_kind_of(const char *path, const Value *piped, TableKind *kind, Error *error);
/* Such as "a Stata file". */
const char *table_kind_name(TableKind kind);
/* SAS keeps labels in a file beside the table: NAME.sas7bcat, or one for all of a folder. Gives
 * whether there is one. */
bool table_kind_find_catalogue(TableKind kind, const char *path, Path *catalogue);

#endif
