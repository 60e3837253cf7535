/* Sets the sites' columns side by side, whether or not they agree. It asks only what the start of a
 * training does: each site's list of columns, and the levels that enough of its rows have. */
#ifndef HANSA_COORDINATOR_COMPARISON_SITE_COLUMNS_H
#define HANSA_COORDINATOR_COMPARISON_SITE_COLUMNS_H

#include "coordinator/agreement_levels.h"

/* What one site says of one column. */
typedef struct {
  const char *name; /* as the site spells it; NULL if it lists no such column */
  const char *kind; /* such as KIND_NUMBER, or else why it is not used */
  bool is_label;
  const BatchColumn *plain; /* of the task, if that takes it as it is */
  json_object *reading;     /* see data/table/readings.h; or NULL */
  Names levels;             /* none if they are not known to be this site's */
  bool has_bounds;          /* from its schema */
  double low, high;
} SiteColumn;

/* The columns whose names differ at most in case and spacing. */
typedef struct {
  const char *name;
  SiteColumn *at; /* one for each site */
  /* The sets of levels in a masked sum, which does not say whose each is. The commonest is first.
   */
  LIST(LevelSet) unowned;
} SharedColumn;

typedef struct {
  const Worker *worker;
  const Error *refusal; /* NULL if it has listed its columns */
  json_object *list;    /* as column_list_write gives it or, with a schema, its description */
  bool has_schema;
  Names labels; /* those that are not plain */
  const char *positive;
  BatchColumns batch;
} ListedSite;

/* It must not move. The query's `withheld` says what was not asked or not given. */
typedef struct {
  Query query;
  const BatchColumns *batch; /* of the caller's task, or NULL */
  Arena arena;
  ListedSite *sites;
  size_t site_count;
  LIST(SharedColumn *) columns;
  Map by_name; /* folded */
} SiteColumns;

/* Fails if no site lists its columns. It must be destroyed even then. */
bool site_columns_ask(SiteColumns *all, Job *job, Execution *execution, const Flags *flags,
                      const BatchColumns *batch, Error *error);
void site_columns_destroy(SiteColumns *all);

/* Gives the query a new request, about those columns. */
bool site_columns_start_request(SiteColumns *all, Names names);

/* Those of all the sites, in order, and with one spelling for any that differ only in case. */
bool shared_column_levels(SiteColumns *all, const SharedColumn *column, Names *levels,
                          Error *error);

/* Whether a job could use it, as a feature or a label. */
bool site_column_is_usable(const SiteColumn *column);

#endif
