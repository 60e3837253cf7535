/* What a site remembers of a run: its job, which rows it has for it, and the client's memory after
 * each round that the run may go back to. */
#ifndef HANSA_SITE_MEMORY_H
#define HANSA_SITE_MEMORY_H

#include "base/digest.h"
#include "service/methods.h"
#include "values/value.h"

/* Refuses a run for which the site had other rows. One that it does not know is noted if
 * `may_begin`, and else refused. The digest stays at the site. */
bool site_memory_check_rows(const char *folder, const char *run, const Digest *rows, bool may_begin,
                            Error *error);
/* Whether it has noted the run's rows. */
bool site_memory_knows(const char *folder, const char *run);
/* Keeps the job of a run whose rows have been noted, and gives it back, for wire_free. */
bool site_memory_note_job(const char *folder, const Wire__ClientRequest *request, Error *error);
Wire__ClientRequest *site_memory_recall_job(const char *folder, const char *run, Error *error);
/* Sets the memory from the last of the first `rounds` that the site took part in, or to NULL. */
bool site_memory_load(const char *folder, const char *run, uint64_t rounds, const Type *type,
                      Value **memory, Error *error);
/* With no memory, it removes all of the run's. */
bool site_memory_keep(const char *folder, const Wire__Keep *request, Value *memory,
                      const Type *type, Error *error);

#endif
