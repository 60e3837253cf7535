/* Finds the library's modules by name and kind. A module's first line gives its kind, as in "#
 * Model: one dense layer." */
#ifndef HANSA_PROGRAMS_CATALOG_H
#define HANSA_PROGRAMS_CATALOG_H

#include "lang/lang.h"

/* The kind is a word such as "model", or NULL for any. The error lists the modules of that kind. */
const LibraryModule *catalog_find(const char *kind, const char *name, Error *error);
/* The name with hyphens. */
Label catalog_name(const LibraryModule *module);
/* The first line, without its comment mark. */
Label catalog_summary(const LibraryModule *module);

#endif
