/* Finds a table's columns by name. A name that has no exact match may differ in case and spacing.
 */
#ifndef HANSA_DATA_TABLE_HEADER_H
#define HANSA_DATA_TABLE_HEADER_H

#include "data/levels.h"

#define NO_COLUMN SIZE_MAX

typedef struct {
  const char *path;
  Levels names; /* a repeated name gains " (1)", " (2)" and so on, and a column with none is named
                   by its number */
  Map by_folded_name;
  Arena scratch;
} Header;

/* The names go in the arena. Destroy the header even if this fails. */
bool header_create(Header *header, const char *path, const char *const *written, size_t count,
                   bool first_keeps_name, Arena *arena, Error *error);
void header_destroy(Header *header);

/* Gives NO_COLUMN if there is none. */
bool header_find(Header *header, const char *name, size_t *index, Error *error);
/* The same, but failing with a suggestion. `asker` is who needs the column, such as a flag. */
bool header_require(Header *header, const char *name, const char *asker, size_t *index,
                    Error *error);

#endif
