/* Names each tensor of a nested struct by its path, as weight files and metrics do. */
#ifndef HANSA_PROGRAMS_LEAF_NAMES_H
#define HANSA_PROGRAMS_LEAF_NAMES_H

#include "base/arena.h"
#include "types/type.h"

/* Writes a name for each leaf: the prefix and the fields that lead to it, such as "hidden.0.bias".
 * The names live in the arena. */
bool leaf_names(const Type *type, const char *prefix, char separator, Arena *arena,
                const char **names, Error *error);

#endif
