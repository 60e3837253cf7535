/* A computation made ready to call. */
#ifndef HANSA_RUNTIME_PROGRAM_H
#define HANSA_RUNTIME_PROGRAM_H

#include "compiler/stages.h"
#include "ir/computation.h"
#include "runtime/observer.h"
#include "runtime/stage/pass.h"

typedef struct Program Program;
struct HansaEngine;

typedef struct {
  Pool *pool;     /* outlives the program; NULL runs on the calling thread alone */
  bool reference; /* walk the IR as it is written, with no stages, plans or threads */
  bool observed;  /* calls report to the activity's observer */
  Spares *spares; /* optional; they outlive the program */
  const struct HansaEngine *lent; /* optional: runs the passes; see offload/offload.h */
  bool rounds;                    /* the clients' large products are made in bfloat16 */
} ProgramOptions;

/* Has others do a program's work. A program that is walked ignores it. */
typedef struct Delegate {
  /* Runs one of the server's local functions. */
  Value *(*call)(struct Delegate *delegate, Value *computation, Value *argument, Error *error);
  /* As pass_run. program_function turns the pass's functions into computations. */
  bool (*run_pass)(struct Delegate *delegate, Program *program, const Pass *pass, PassCall *call,
                   Error *error);
} Delegate;

typedef struct {
  size_t default_client_count; /* used if the argument does not give the number */
  size_t thread_limit;         /* 0 is none */
  Delegate *delegate;          /* optional */
} ProgramCall;

/* The lambda is closed and of any form. It and the types outlive the program. One that cannot be
 * cut into stages is walked, as with `reference`. */
Program *program_create(Types *types, const Node *lambda, const ProgramOptions *options,
                        Error *error);
/* The same for a computation, which the program's functions keep alive. */
Program *program_from(Types *types, Value *computation, const ProgramOptions *options,
                      Error *error);
void program_destroy(Program *program);
/* Checks the argument, which is NULL if there is no parameter. One call at a time. */
Value *program_call(Program *program, Value *argument, ProgramCall call, Error *error);

/* These borrow from the program. The second is the pass in progress: see lower_partial. */
Value *program_function(Program *program, const Node *lambda, Error *error);
Value *program_partial(Program *program, Error *error);
/* The stage in progress. */
const Stage *program_stage(const Program *program);

/* Visits what each stage would hand to a child executor, in order, until the visitor fails. */
bool program_visit_partials(Program *program,
                            bool (*visit)(void *state, Value *partial, Error *error), void *state,
                            Error *error);

#endif
