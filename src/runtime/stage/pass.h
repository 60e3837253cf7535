/* Runs a stage's client work on a range of clients. Each client is loaded, run, added to an
 * accumulator and dropped, so memory does not grow with their number. */
#ifndef HANSA_RUNTIME_STAGE_PASS_H
#define HANSA_RUNTIME_STAGE_PASS_H

#include "base/threads/pool.h"
#include "runtime/routine.h"

/* A stage's client work and all its aggregations, as closed local functions. S holds what the
 * server shares, C a client's own values, U its contributions and K what it keeps. Each of those,
 * and the accumulator A, is a struct without names. */
typedef struct {
  const Node *zero;       /* (<<>,S> -> A) */
  const Node *client;     /* (<<>,S,C> -> <U,K>) */
  const Node *accumulate; /* (<<A,U>,S> -> A) */
  const Node *merge;      /* (<<A,A>,S> -> A) */
  const Node *work;       /* (<A,S,C> -> <A,K>): client and accumulate, fused */
  const Node *planned;    /* the same, rewritten for plans. It must not leave this engine */
  bool is_unordered;      /* it only adds integers, so no order of the clients changes a bit */
} Pass;

typedef struct {
  Value *shared;
  Value *const *columns; /* a value at the clients for each field of C */
  size_t client_count;
  size_t thread_limit; /* 0 is none */
  Value *accumulator;  /* set on success; not yet reported */
  Value **kept;        /* filled on success: a value at the clients for each field of K */
} PassCall;

/* A machine for each thread of a pool, made when that thread first works. */
typedef struct {
  Pool *pool;
  Spares *spares;
  Unit *unit; /* of the lambdas that it runs */
  const atomic_bool *cancelled;
  Machine **machines;
  size_t count;
  bool rounds; /* the clients' products, to bfloat16 */
} Team;

bool team_create(Team *team, Pool *pool, Spares *spares, Unit *unit, Error *error);
void team_destroy(Team *team);
Routine *team_routine(Team *team, size_t thread, const Node *lambda, size_t carried, Error *error);

/* Runs a pass on a team's threads. It keeps its accumulators from one call to the next. */
typedef struct PassRunner PassRunner;

PassRunner *pass_runner_create(const Pass *pass, Team *team, Error *error);
void pass_runner_destroy(PassRunner *runner);
/* The number of threads never changes a bit of the result, or which client's error is reported. */
bool pass_run(PassRunner *runner, PassCall *call, Error *error);

static inline size_t pass_column_count(const Pass *pass) {
  return pass->work->type->parameter->fields[2].type->count;
}
static inline size_t pass_kept_count(const Pass *pass) {
  return pass->work->type->result->fields[1].type->count;
}
/* That client's C. */
Value *pass_load_client(const Pass *pass, const PassCall *call, size_t client, Error *error);
/* Fills call->kept with values whose members are still to be set. */
bool pass_make_kept(const Pass *pass, PassCall *call, Error *error);
/* Releases the first few of them. Always false. */
bool pass_drop_kept(PassCall *call, size_t count);

#endif
