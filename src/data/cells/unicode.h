/* Telling when two texts, which are valid UTF-8, are the same to a reader. */
#ifndef HANSA_DATA_CELLS_UNICODE_H
#define HANSA_DATA_CELLS_UNICODE_H

#include "base/arena.h"
#include "base/text.h"

/* The text with its accents composed (NFC) and no-break spaces made plain: itself if it is ASCII,
   and otherwise the contents of `space`. */
const char *unicode_compose(const char *text, Text *space, Error *error);
/* The text without its case, in `space`. */
const char *unicode_fold_case(const char *text, Text *space, Error *error);
bool unicode_differ_at_most_in_case(const char *first, const char *second);
/* What is left without case, width, spaces, underscores and a final stop. */
const char *unicode_fold(const char *text, Arena *arena, Error *error);

/* Adds the text as a terminal may show it: cut to a width, and with ? for each control character.
   Returns the width that it took. */
size_t unicode_show(Text *out, const char *text, size_t most_columns);

#endif
