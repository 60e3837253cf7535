/* How many participants each placement has: what a value implies, and what a caller gives. */
#ifndef HANSA_VALUES_CARDINALITY_H
#define HANSA_VALUES_CARDINALITY_H

#include "base/list.h"
#include "values/value.h"

/* The participants of a placement such as HOSPITALS.DEVICES come in groups, one for each of the
 * placement outside it, and are numbered through all the groups. Any other has one group. */
typedef struct {
  const Placement *placement;
  size_t count; /* in all, or with `each` in every group */
  bool each;    /* only a caller's: there are as many groups as the call turns out to need */
  size_t group_count;
  size_t *ends; /* of the groups, if there can be several */
} Cardinality;

/* In order of first appearance. Start from {0}. */
typedef struct Cardinalities {
  Cardinality *items;
  size_t count, capacity;
} Cardinalities;

void cardinalities_destroy(Cardinalities *cardinalities);
/* Adds what the value implies. It need not have been checked, and NULL at any level implies
 * nothing. Fails with the name "conflict" or "not_a_list". */
bool cardinalities_infer(const Value *value, const Type *type, Cardinalities *cardinalities,
                         Error *error);
/* Adds what a caller gives, as "HOSPITALS=3", "HOSPITALS.DEVICES=4" or "HOSPITALS.DEVICES=[2,3,1]".
 */
bool cardinalities_parse(Types *types, const char *text, Cardinalities *given, Error *error);
/* Adds the others, which may be NULL, but for a placement inside one that has no entry. Fails with
 * the name "conflict". */
bool cardinalities_merge(Cardinalities *cardinalities, const Cardinalities *others, Error *error);
/* Gives CLIENTS that count, unless it has one. */
bool cardinalities_default_clients(Cardinalities *cardinalities, size_t count, Error *error);
/* NULL if there is no entry, which is not the same as a count of 0. Accepts NULL. */
const Cardinality *cardinalities_find(const Cardinalities *cardinalities,
                                      const Placement *placement);

/* A placement and those that it is inside, outermost first and without SERVER. They borrow from the
 * cardinalities. */
typedef struct {
  Cardinality items[MAX_PLACEMENT_DEPTH];
  size_t count;
} PlacementLevels;

/* Fails if one of them has no entry. */
bool cardinalities_levels(const Cardinalities *cardinalities, const Placement *placement,
                          PlacementLevels *levels, Error *error);

static inline size_t group_first(const Cardinality *level, size_t group) {
  return group > 0 ? level->ends[group - 1] : 0;
}
static inline size_t group_size(const Cardinality *level, size_t group) {
  return level->ends != NULL ? level->ends[group] - group_first(level, group) : level->count;
}

/* Refuses placed types that no executor holds. Accepts NULL. */
bool check_placements(const Type *type, Error *error);
/* Checks the argument of a call to a function of that type, which must be one that can run, and
 * finds the number of clients. `count` holds the default on entry. */
bool check_argument(const Value *argument, const Type *function, size_t *count, Error *error);

/* Checks that a value which turns up during a call has a member for each of its clients. */
bool check_client_count(const Value *value, const Type *type, size_t count, Error *error);

/* Gives an all-equal value one member for each participant wherever its type says that they may
 * differ. Takes the value; NULL gives NULL. */
Value *cardinalities_spread(const Cardinalities *cardinalities, Value *value, const Type *type,
                            Error *error);
/* The same where only the number of clients is known. */
Value *value_spread(Value *value, const Type *type, size_t client_count, Error *error);

#endif
