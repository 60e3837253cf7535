/* Runs local functions fast, by compiling each for its argument shapes into a plan. */
#ifndef HANSA_RUNTIME_ROUTINE_H
#define HANSA_RUNTIME_ROUTINE_H

#include "base/activity.h"
#include "ir/computation.h"
#include "runtime/spares.h"
#include "values/sequence.h"

/* One thread's plans and working memory. Never used by two threads at once. */
typedef struct Machine Machine;
/* A local function on one machine, with a bounded cache of plans. */
typedef struct Routine Routine;

/* The unit holds every lambda that it will run. It and the spares outlive the machine. With no
 * spares, even its large plans keep their memory. */
Machine *machine_create(Spares *spares, Unit *unit, Error *error);
void machine_destroy(Machine *machine);
/* Drops its plans, unless they are small. None may be running. */
void machine_trim(Machine *machine);
/* Loops fail with HANSA_CANCELLED while the flag, which may be NULL, is set. */
void machine_watch(Machine *machine, const atomic_bool *cancelled);

/* The lambda is closed, unplaced, has been through compile_expand, and outlives the machine, which
 * owns the routine and gives the same one when asked again.
 *
 * The first `carried` leaves of the parameter and of the result have the same types, and are
 * updated in place: see Carry. */
Routine *machine_routine(Machine *machine, const Node *lambda, size_t carried, Error *error);

/* Before its first call: its products, and those of the routines that it runs, may be made in
 * bfloat16. See Product.rounds. */
void routine_round_products(Routine *routine);

/* For a routine that carries nothing, of a lambda from build_closed with one group. It takes a
 * value for each capture, and NULL if there is no parameter. */
Value *routine_call_closed(Routine *routine, Value *argument, Value *const *captures, Error *error);

/* Leaves that routines update in place, step after step. It may move between threads. */
typedef struct {
  const Type *type;
  const Type **leaf_types;
  View *leaves; /* fixed leaves point into `bytes`; the others own their value */
  char *bytes;
} Carry;

/* Start from {0}, which carry_destroy accepts too. */
bool carry_create(Carry *carry, const Type *type, Error *error);
void carry_destroy(Carry *carry);
/* Copies the leaves in. */
bool carry_load(Carry *carry, const View *leaves, Error *error);
/* Copies the leaves out. */
Value *carry_value(const Carry *carry, Error *error);

/* One step. `inputs` are the parameter's leaves after the carried ones, and `outputs` receives the
 * result's leaves after the carried ones. Allocates nothing if the carried leaves are fixed and
 * there are no outputs. After a failure the carry must be loaded again. */
bool routine_step(Routine *routine, Carry *carry, const View *inputs, Value **outputs,
                  Error *error);

#endif
