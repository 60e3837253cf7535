/* The workers of one job, and executors that share its clients out among those that are ready. */
#ifndef HANSA_SERVICE_FLEET_H
#define HANSA_SERVICE_FLEET_H

#include "data/options.h"
#include "privacy/masking.h"
#include "runtime/factory.h"
#include "service/link.h"

enum { MAX_WORKERS = MAX_PARTIES };

typedef struct {
  Link link;
  Health health;
  Factory *executors;            /* remote ones, by number of clients */
  bool is_out;                   /* it was not ready when it was last wanted */
  char name[MAX_NAME_BYTES + 1]; /* empty unless it is a site */
  bool requires_masking, has_budget;
  size_t min_rows; /* behind anything that leaves it; 0 if it trusts its coordinator */
} Worker;

typedef struct {
  Engine *engine;
  Worker *workers;
  size_t count;
  size_t max_fanout;
  Factory *own;   /* this process's executors */
  bool works_too; /* it takes a share of the clients, as rank 0 does */
  /* Tells the workers that this caller has not vanished, and listens for silent ones. */
  SideThread heartbeat;
  atomic_bool is_closing;
} Fleet;

/* `tls` may be NULL. The transport outlives the fleet. */
Fleet *fleet_create(Engine *engine, const Transport *transport, Names addresses, const Tls *tls,
                    double deadline_seconds, Error *error);
/* Accepts NULL. */
void fleet_destroy(Fleet *fleet);

/* Asks each worker who it is. At least that many must answer, and the others are out. */
bool fleet_greet(Fleet *fleet, size_t least, Error *error);

/* Sets `is_out` for the chosen workers, and says what has changed. If fewer than `least` are ready,
 * it waits up to a minute for more. */
bool fleet_muster(Worker *const *chosen, size_t count, size_t least, Error *error);

/* The fleet outlives it. */
Factory *fleet_factory(Fleet *fleet, Error *error);

#endif
