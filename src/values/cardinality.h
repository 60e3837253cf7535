/* How many participants a value implies at each placement. */
#ifndef HANSA_VALUES_CARDINALITY_H
#define HANSA_VALUES_CARDINALITY_H

#include "base/list.h"
#include "values/value.h"

typedef struct {
  const Placement *placement;
  size_t count;
} Cardinality;

/* In order of first appearance. Start from {0}, and end with memory_free(items). */
typedef LIST(Cardinality) Cardinalities;

/* Adds what the value implies. It need not have been checked, and NULL at any level implies
 * nothing. Fails with the name "conflict" or "not_a_list". */
bool cardinalities_infer(const Value *value, const Type *type, Cardinalities *cardinalities,
                         Error *error);
/* NULL if there is no entry, which is not the same as a count of 0. */
const Cardinality *cardinalities_find(const Cardinalities *cardinalities,
                                      const Placement *placement);

/* Refuses placed types that no executor holds. Accepts NULL. */
bool check_placements(const Type *type, Error *error);
/* Checks the argument of a call to a function of that type, which must be one that can run, and
 * finds the number of clients. `count` holds the default on entry. */
bool check_argument(const Value *argument, const Type *function, size_t *count, Error *error);

/* Checks that a value which turns up during a call has a member for each of its clients. */
bool check_client_count(const Value *value, const Type *type, size_t count, Error *error);

/* Gives an all-equal value one member for each client wherever its type says that they may differ.
 * Takes the value; NULL gives NULL. */
Value *value_spread(Value *value, const Type *type, size_t client_count, Error *error);

#endif
