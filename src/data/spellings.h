/* Notices when two sources write the same levels in different ways, such as yes and Y. */
#ifndef HANSA_DATA_SPELLINGS_H
#define HANSA_DATA_SPELLINGS_H

#include "base/arena.h"
#include "data/options.h"

/* Beyond this many levels, comparing each with each would be slow, and they are codes. */
enum { MOST_COMPARED = 100 };

bool names_hold(Names names, const char *name);
/* 1 if the word means yes, -1 if it means no, and otherwise 0. Case does not count. */
int spelling_truth(const char *word);
/* Whether they differ only in case or spacing, or one abbreviates the other, or both mean yes, or
 * both no. Running out of memory gives false, and sets the error. */
bool spellings_are_alike(const char *first, const char *second, Error *error);
/* The first of those that `others` lacks and that is like the name, or NULL. */
const char *spellings_find_alike(const char *name, Names candidates, Names others, Error *error);

#endif
