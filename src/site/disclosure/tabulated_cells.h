/* Makes what a site gives to `analyze describe` and `crosstab`. Each column goes through the rules
 * of cells.h just as a query of that one column would, with and without the groups. So a table
 * rests on the very rows that those queries do, and subtracting one from the other leaves none. */
#ifndef HANSA_SITE_DISCLOSURE_TABULATED_CELLS_H
#define HANSA_SITE_DISCLOSURE_TABULATED_CELLS_H

#include "site/policy.h"
#include "values/value.h"

/* The site's client for a request of a job that has a grouped frame. */
Value *tabulated_cells_make(const Policy *policy, SiteJob *job, const Wire__ClientRequest *request,
                            const Type *type, Error *error);

#endif
