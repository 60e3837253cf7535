/* Makes the clients that a recipe names, from the data that this process holds. */
#ifndef HANSA_JOBS_RESOLVE_H
#define HANSA_JOBS_RESOLVE_H

#include "jobs/holdings.h"
#include "values/value.h"

/* A site has the folder of its memory, and a rank NULL. */
Value *resolve_recipe(Holdings *holdings, const char *memory_folder, const Wire__Recipe *recipe,
                      const Type *type, Error *error);

#endif
