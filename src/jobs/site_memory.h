/* What a site remembers between rounds: a file for each round that a run may go back to. */
#ifndef HANSA_JOBS_SITE_MEMORY_H
#define HANSA_JOBS_SITE_MEMORY_H

#include "service/methods.h"
#include "values/value.h"

/* Sets the memory from the last of the first `rounds` that the site took part in, or to NULL. */
bool site_memory_load(const char *folder, const char *run, uint64_t rounds, const Type *type,
                      Value **memory, Error *error);
/* With no memory, it removes all of the run's. */
bool site_memory_keep(const char *folder, const Wire__Keep *request, Value *memory,
                      const Type *type, Error *error);

#endif
