/* Iterables: sequences that are read in order from a source, which may never end. An iterable has
 * no count and no items. values/sequence.h reads one as it reads any sequence. */
#ifndef HANSA_VALUES_ITERABLE_H
#define HANSA_VALUES_ITERABLE_H

#include "values/value.h"

/* The most that is held at once of an iterable that is not known to end. */
enum { MAX_LISTED_ELEMENTS = 1000 * 1000, MAX_LISTED_BYTES = 1 << 30 };

/* Takes the source's state, also on failure. */
Value *iterable_create(const HansaIterable *source, Error *error);
/* NULL if the value is anything else. */
const HansaIterable *iterable_source(const Value *value);

/* One pass over an iterable. Start from {0}. */
typedef struct {
  const HansaIterable *source; /* NULL until it is open */
  void *state;
} Iterator;

/* Gives the next element, or NULL at the end. It fails if the activity is cancelled. */
bool iterator_next(const Value *iterable, const Type *element, Iterator *iterator, Value **next,
                   Error *error);
/* Leaves the iterator as new. */
void iterator_close(Iterator *iterator);

/* A sequence that holds all the iterable's elements as items. */
Value *iterable_listed(const Value *iterable, const Type *element, Error *error);

#endif
