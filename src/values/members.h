/* Cuts a value at the clients into ranges of clients, and joins such parts again. Neither copies or
 * loads a member. */
#ifndef HANSA_VALUES_MEMBERS_H
#define HANSA_VALUES_MEMBERS_H

#include "values/value.h"

/* The members from `first` on. The parts of a joined value come back as they went in. */
Value *members_slice(Value *federated, size_t first, size_t count, Error *error);
/* Takes `parts`, a struct of values at the clients, none of them all-equal. NULL gives NULL. */
Value *members_join(Value *parts, Error *error);
/* Takes a value, and gives an equal one in which only iterables are lazy. NULL gives NULL. */
Value *value_listed(Value *value, const Type *type, Error *error);
/* Whether the value, or the whole that it is a slice of, has Backing.describe; and the call. */
bool members_are_described(const Value *value);
char *members_describe(const Value *federated, size_t *length, Error *error);

#endif
