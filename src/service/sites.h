/* Workers that hold their own data, each as one client. A stage goes on without one that is late,
 * and may take their sums only under masks. */
#ifndef HANSA_SERVICE_SITES_H
#define HANSA_SERVICE_SITES_H

#include "runtime/executors/composing.h"
#include "runtime/factory.h"
#include "service/fleet.h"
#include "service/link.h"

/* It must not move. */
typedef struct {
  Engine *engine;
  Worker **all; /* in the order of their names, which is that of the clients */
  size_t count;
  size_t least; /* that must answer; 0 is all that are asked */
  bool masks;
  Gatherer gatherer;
  /* Who the next call is for. */
  Worker **chosen;
  Executor **children;
  size_t chosen_count;
  bool has_left_out;    /* some site, since this was last cleared */
  atomic_bool has_lost; /* the same, for a site that `sites_ask` could not reach */
} Sites;

/* Takes the fleet's sites, and chooses them all. It must be destroyed even if this fails. */
bool sites_start(Sites *sites, Fleet *fleet, size_t least, bool masks, Error *error);
void sites_destroy(Sites *sites);

/* How many of the chosen must answer. */
size_t sites_needed(const Sites *sites);
/* The largest that any demands; 0 if there are none, or all trust their coordinator. */
size_t sites_min_rows(const Sites *sites);
/* With NULL, all of them. */
void sites_choose(Sites *sites, const uint32_t *cohort, size_t count);
/* The sites outlive it. */
Factory *sites_factory(Sites *sites, Error *error);

/* One request to each chosen site, all at once. Set the first two members. */
typedef struct {
  const void *request; /* NULL asks nothing */
  Limit limit;
  void *response; /* for wire_free; NULL after a failure */
  Error error;
  const Link *link;
} Inquiry;

void sites_ask(Sites *sites, Method method, Inquiry *inquiries);

/* Tells each chosen site that holds a part of `memory` to keep it. With NULL, they forget the run.
 * A site that has gone is only warned of, if a round may go on without it. */
bool sites_keep(Sites *sites, Value *memory, const Wire__Keep *request, Error *error);

/* A Gatherer's `gather`, by secure aggregation. */
bool sites_gather_masked(void *state, Gathering *gathering, Error *error);

#endif
