/* Sets up where a job runs: on threads here, on MPI ranks, on workers, or at sites. */
#ifndef HANSA_JOBS_EXECUTION_H
#define HANSA_JOBS_EXECUTION_H

#include "formats/trace_file.h"
#include "hub/client.h"
#include "jobs/engine_choice.h"
#include "runtime/context.h"
#include "service/credentials.h"
#include "service/sites.h"

/* It must not move. */
typedef struct {
  ExecutionOptions options;
  Engine *engine;
  const char *device; /* of the PyTorch engine, or NULL if the native one runs the clients */
  Context context;
  Sizes *sizes; /* or NULL */
  TraceFile trace;
  Activity outer;
  Credentials credentials;
  HubClient *hub; /* or NULL */
  Fleet *fleet;   /* or NULL */
  Sites sites;    /* has a count of 0 unless the workers hold the data */
} Execution;

/* Sets the thread's activity until it is closed, which it must be even if this fails. */
bool execution_open(Execution *execution, Job *job, const ExecutionOptions *options, Error *error);

/* How many workers or sites the flags name, before any is reached. It is 0 if they are at fault. */
size_t execution_count_workers(const ExecutionOptions *options);

/* Who has the clients' values. */
typedef enum {
  CLIENTS_IN_ARGUMENT,
  CLIENTS_IN_DATA,
  CLIENTS_AT_SITES,
  CLIENTS_AT_MASKED_SITES, /* whose sums all go through secure aggregation */
  CLIENTS_AT_ANY_SITES     /* the same if one of them demands it */
} ClientSource;

static inline ClientSource client_source(const DataOptions *data, bool masks) {
  return data->paths.count > 0 ? CLIENTS_IN_DATA
         : masks               ? CLIENTS_AT_MASKED_SITES
                               : CLIENTS_AT_SITES;
}

/* Comes before the first call, and reaches any workers, sites or ranks. */
bool execution_connect(Execution *execution, Job *job, ClientSource source, Error *error);

static inline bool execution_has_sites(const Execution *execution) {
  return execution->sites.count > 0;
}

/* Says so if the function prints, and its clients run where that shows nothing. */
void execution_warn_of_prints(const Execution *execution, Job *job, const Node *function);

/* Gives `ok`, unless the trace cannot be written. */
bool execution_close(Execution *execution, bool ok, Error *error);

/* Each takes the argument, also on failure; NULL gives NULL. The second runs in this process. */
Value *execution_call(Execution *execution, Value *computation, Value *argument, Error *error);
Value *execution_call_here(Execution *execution, Value *computation, Value *argument, Error *error);

#endif
