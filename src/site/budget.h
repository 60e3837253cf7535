/* A site's own account of what its examples have paid, whoever the coordinator was. */
#ifndef HANSA_SITE_BUDGET_H
#define HANSA_SITE_BUDGET_H

#include <pthread.h>

#include "compiler/mechanism.h"
#include "jobs/job.h"
#include "privacy/ledger.h"
#include "privacy/meter.h"
#include "privacy/noise_terms.h"
#include "site/options.h"

/* Thread-safe. Set the first five members. */
typedef struct {
  Job *job;
  const SiteOptions *options;
  const char *folder;
  int64_t class_count; /* of the site's schema */
  pthread_mutex_t lock;
  char *path;
  Ledger ledger;
  Meter meter;
  atomic_size_t charged_calls; /* since the site started */
  /* The last program that was checked. */
  Value *program;
  Mechanisms mechanisms;
} SiteBudget;

/* Opens and locks the ledger now, if the site has --max-epsilon, and else when it is first charged.
 */
bool site_budget_start(SiteBudget *budget, Error *error);
void site_budget_destroy(SiteBudget *budget);

/* With --max-epsilon, refuses a training unless the budget pays for all that it says it will spend.
 * That spares a run which could not finish; each call is still checked when it comes. */
bool site_budget_foresee(SiteBudget *budget, const char *spending, Error *error);
/* The epsilon of all that the ledger has, at the site's delta. */
bool site_budget_spent(SiteBudget *budget, double *epsilon, Error *error);
/* Says that only what protects examples is possible here. */
void site_budget_refuse(Error *error);
/* Charges one call of the program. With --max-epsilon, it refuses one that is not private for each
 * example, or that the budget does not pay for. */
bool site_budget_charge(SiteBudget *budget, Value *program, Error *error);

/* Whether the budget pays for all these queries. With no --max-epsilon, those that the owner has
 * not approved may bring the ledger up to LARGEST_EPSILON. `roster_count` is 0 if no peer is
 * pinned. */
bool site_budget_foresee_queries(SiteBudget *budget, const NoiseTerms *queries, size_t count,
                                 size_t roster_count, Error *error);
/* The same for one call of a query, which it then charges. */
bool site_budget_charge_query(SiteBudget *budget, const NoiseTerms *query, size_t roster_count,
                              Error *error);

#endif
