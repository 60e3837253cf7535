/* The code by which owners check that a hub has told them all of the same sites and keys. */
#ifndef HANSA_HUB_ROSTER_CODE_H
#define HANSA_HUB_ROSTER_CODE_H

#include "formats/json.h"

/* Six groups of four letters and digits. That is 120 bits, since a hub that wanted two rosters
 * with one code could make up keys for both, which halves the bits that it must search. */
typedef struct {
  char text[30];
} RosterCode;

/* `sites` is an array of objects with a "name" and a "key", in order of name. */
RosterCode roster_code(const json_object *sites);
/* As an owner may type it: in any case, with or without gaps, and with O for 0 or I or L for 1. */
bool roster_code_matches(const char *typed, const RosterCode *code);

/* Names can be files' names and items of a list, and must not look like others on a terminal. */
bool member_name_check(const char *name, Error *error);

#endif
