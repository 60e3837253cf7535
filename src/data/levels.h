/* The distinct texts of a column, numbered as they come: clients, classes and categories. */
#ifndef HANSA_DATA_LEVELS_H
#define HANSA_DATA_LEVELS_H

#include "base/arena.h"
#include "base/list.h"
#include "base/map.h"
#include "data/options.h"

#define NO_LEVEL UINT32_MAX

/* Start from {.arena = arena}. The texts live in the arena, and outlast levels_destroy. */
typedef struct {
  Arena *arena;
  LIST(const char *) texts;
  Map by_text;
  LIST(uint32_t) by_number; /* for small whole numbers, 1 + the code; 0 if not yet met */
} Levels;

bool levels_find(const Levels *levels, const char *text, size_t length, uint32_t *code);
/* Finds the text, or adds a copy. */
bool levels_add(Levels *levels, const char *text, size_t length, uint32_t *code, Error *error);
/* The same for number_spell's text, but fast on small whole numbers. */
bool levels_add_number(Levels *levels, double number, uint32_t *code, Error *error);
/* `places` marks with 1 the codes that are in use, and with 0 the others. Gives the texts in use,
   in the arena and in the order of compare_ids, and turns each mark into a place or NO_LEVEL. */
bool levels_sort(const Levels *levels, uint32_t *places, const char *const **sorted, size_t *count,
                 Error *error);

/* Takes the .0 off a whole number, and off each that is part of a name such as 1.0/male. */
void level_drop_zeros(char *text);
/* Whether they show that every digit counts: by one such as 038.9 or V58, or by both 2.5 and 2.50.
 */
bool levels_hold_codes(Names levels, bool *has_codes, Error *error);

/* What a text matches if no known one is exactly the same. */
typedef enum {
  MATCH_SPELLINGS, /* itself in another case; and 1.0 and 1 match, unless they are codes */
  MATCH_VALUES     /* a number matches the shortest spelling of its value */
} Matching;

/* Each code's place among the known texts, or NO_LEVEL; `unknown` is the first of those, or NULL.
 */
uint32_t *levels_match(const Levels *levels, Names known, Matching matching, const char **unknown,
                       Arena *arena, Error *error);
void levels_destroy(Levels *levels);

/* "0", "1" and so on, in the arena. */
const char **spell_numbers(size_t count, Arena *arena, Error *error);

/* A total order that needs no locale: whole numbers by value, then all else by bytes. */
int compare_ids(const char *a, const char *b);

/* Names for a message: 'a', 'b', 'c' and 4 more. */
typedef struct {
  char text[400];
} Listing;

Listing list_names(const char *const *names, size_t count);

#endif
