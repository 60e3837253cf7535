/* Notices when the same level is written in different ways, such as yes, Yes and Y. */
#ifndef HANSA_DATA_CELLS_SPELLINGS_H
#define HANSA_DATA_CELLS_SPELLINGS_H

#include "data/levels.h"

/* Beyond this many levels, comparing each with each would be slow, and they are codes. */
enum { MOST_COMPARED = 100 };

bool names_hold(Names names, const char *name);
/* The same for lists with commas, as flags take them. Case does not count. */
bool names_list(Names lists, const char *name);
/* 1 if the word means yes, -1 if it means no, and otherwise 0. Case does not count. */
int spelling_truth(const char *word);
/* Whether they differ only in case or spacing, or one abbreviates the other, or both mean yes, or
 * both no. Running out of memory gives false, and sets the error. */
bool spellings_are_alike(const char *first, const char *second, Error *error);
/* The first of those that `others` lacks and that is like the name, or NULL. */
const char *spellings_find_alike(const char *name, Names candidates, Names others, Error *error);

typedef struct {
  size_t weight;
  uint32_t usual; /* the code of the spelling that stands for this one */
} SpellingUse;

/* Counts texts, so as to join those that differ only in case, or as 1 and 1.0 do. Start from
 * {.texts.arena = arena}. */
typedef struct {
  Levels texts;
  LIST(SpellingUse) uses; /* by code */
  const char *joined[2];  /* an example of case: a spelling, and the one that stands for it */
  bool keeps_zeros;       /* set it where numerals are codes, though they may not show that */
  bool has_joined_zeros;
} Spellings;

bool spellings_add(Spellings *spellings, const char *text, size_t weight, uint32_t *code,
                   Error *error);
/* Lets the commonest of each text's spellings stand for the others. Sets `has_changed` if that is
 * news. */
bool spellings_join(Spellings *spellings, bool *has_changed, Error *error);
void spellings_destroy(Spellings *spellings);

static inline const char *spellings_usual(const Spellings *spellings, uint32_t code) {
  return spellings->texts.texts.items[spellings->uses.items[code].usual];
}

/* Tells the user of such an example: the column's name, and then `joined`. */
#define JOINED_SPELLINGS                                                                           \
  "in '%s', levels that differ only in case are one level, so '%s' is read as '%s'; if they "      \
  "really differ, rename one with --map"

#endif
