/* Makes the clients that a request names, from the data that this process holds. */
#ifndef HANSA_SITE_RESOLVE_H
#define HANSA_SITE_RESOLVE_H

#include "site/job_cache.h"
#include "values/value.h"

/* A site has the folder of its memory, and a rank NULL. A site that does not trust its coordinator
 * sets the permit. */
Value *resolve_request(JobCache *cache, const char *memory_folder,
                       const Wire__ClientRequest *request, const Type *type, Value **permit,
                       Error *error);

#endif
