/* Large blocks of working memory that plans borrow while they run. Plans that take turns, such as
 * those of training and of testing, then need only as much as the largest does. */
#ifndef HANSA_RUNTIME_SPARES_H
#define HANSA_RUNTIME_SPARES_H

#include "base/memory.h"

/* A plan that needs less keeps its own, and so never waits for the lock. */
enum { LEAST_SPARE_BYTES = 32 * 1024 * 1024 };

/* Thread-safe. */
typedef struct Spares Spares;

Spares *spares_create(Error *error);
/* Accepts NULL. */
void spares_destroy(Spares *spares);

/* Gives the idle block that fits best, or else a new one in place of one that is too small. With
 * `snug`, a much larger block is left for another borrower. */
bool spares_borrow(Spares *spares, size_t byte_count, bool snug, Scratch *block, Error *error);
void spares_return(Spares *spares, Scratch block);
/* Gives the idle blocks back to the system. */
void spares_clear(Spares *spares);

#endif
