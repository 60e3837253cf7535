/* Chooses which of a site's rows a query may see. A cell is the rows of one group, or of one key in
 * one group. A cell with too few rows is withheld, with enough other rows that no total gives it
 * back by subtraction. Whatever stage then runs on the rest can show only what may leave. */
#ifndef HANSA_SITE_DISCLOSURE_CELLS_H
#define HANSA_SITE_DISCLOSURE_CELLS_H

#include "clients/client_request.h"
#include "clients/query_clients.h"
#include "site/policy.h"

/* Start from {0}, and end with memory_free(observations.items.items). It borrows the job's groups
 * and keys. */
typedef struct {
  Observations observations;
  int64_t withheld[WITHHELD_FIRST_COLUMN];
} Shown;

/* `with_key` says whether a question about keys counts each key, or only the groups. */
bool cells_show(const Policy *policy, const Observations *all, const Wire__Question *question,
                bool with_key, Shown *shown, Error *error);
/* As keys_describe, but of the groups and keys that enough rows have. */
bool cells_describe_keys(const Policy *policy, const Observations *all, int64_t facts[FACT_COUNT],
                         Error *error);

#endif
