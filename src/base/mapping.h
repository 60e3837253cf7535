/* Maps files into memory for reading, and notices when one changes under its reader.
 *
 * Reading past the end of a file that has been cut short raises SIGBUS. While anything is mapped, a
 * handler gives zeros in that case, and leaves any other SIGBUS to the handler before it. So
 * whoever computes from mapped bytes must check the mappings before keeping the result. */
#ifndef HANSA_BASE_MAPPING_H
#define HANSA_BASE_MAPPING_H

#include "base/arena.h"

enum { MAX_MAPPINGS = 4096 };

typedef enum {
  MAPPED_DATA,   /* it will all be read, and it lasts no longer than a job */
  MAPPED_WEIGHTS /* it is read on demand, and belongs to the programs that use it */
} MappedUse;

/* A regular file's contents, until the arena is destroyed. The file may be removed or replaced by
 * another meanwhile. One over the limit is refused. */
const char *mapping_create(const char *path, MappedUse use, size_t limit_bytes, Arena *arena,
                           size_t *length, Error *error);
/* Takes part of a mapping out of the process's memory, until it is read again. */
void mapping_evict(const char *bytes, size_t length);

/* Comes before a long stretch of reading, since a host may have put in a handler of its own. */
void mappings_guard(void);

/* Whether the result that is being checked rests on any of those bytes. */
typedef bool MappingUser(const void *state, const char *bytes, size_t length);

/* Fails if any file of data has changed since it was mapped, or a file of weights for which `uses`
 * says yes. With NULL for that, only data is checked. */
bool mappings_check(MappingUser *uses, const void *state, Error *error);

#endif
