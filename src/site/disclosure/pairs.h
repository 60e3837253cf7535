/* Makes what a site gives to `analyze correlation`. Each pair of columns is judged by itself, so it
 * has the same rows whatever other columns are asked for. */
#ifndef HANSA_SITE_DISCLOSURE_PAIRS_H
#define HANSA_SITE_DISCLOSURE_PAIRS_H

#include "clients/tabulation/tabulation.h"
#include "site/policy.h"

/* A sequence with a batch for each pair, which keeps the job alive. */
Value *pairs_make_batches(const Policy *policy, SiteJob *job, const Tabulation *tabulation,
                          const Type *type, Error *error);
/* int64[columns * columns * PAIR_REMARK_COUNT] */
Value *pairs_make_remarks(const Policy *policy, SiteJob *job, const Tabulation *tabulation,
                          Error *error);

#endif
