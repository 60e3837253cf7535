/* Finds a table's columns by name. A name that has no exact match may differ in case and spacing.
 */
#ifndef HANSA_DATA_TABLE_HEADER_H
#define HANSA_DATA_TABLE_HEADER_H

#include "base/text.h"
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
/* Takes from a list with commas the longest name that it starts with, as names may hold commas
 * themselves. The name is the header's own or, if it has none, the list's first item, which is then
 * ended in place. */
bool header_take_name(Header *header, char **list, const char **name, Error *error);

/* Adds one of `count` parts of a client's or a group's name. Several are joined by slashes, and any
 * of their own are escaped. */
void name_add_part(Text *name, String part, size_t place, size_t count);

#endif
