/* What the files of reverse mode share. Parts and locals belong to the function that is being
 * differentiated; the replay maps its variables to the atoms that are being built. */
#ifndef HANSA_COMPILER_AUTODIFF_SWEEP_H
#define HANSA_COMPILER_AUTODIFF_SWEEP_H

#include "compiler/autodiff/activity.h"

typedef struct {
  Builder *builder;
  Activity activity;
  Replay replay;
  Map saved;    /* a loop's variable to a sequence of <a step's carry, its products of that> */
  Map products; /* the variable of such a product to its saved value, while its step is rebuilt */
} Sweep;

/* ---- sweep.c ---- */

/* Builds the body in the open scope, and gives its result. The argument is NULL if there is none.
 */
const Node *sweep_forward(Sweep *sweep, const Node *lambda, const Node *argument);
/* Passes cotangents from the body's result back to its parameter and to what it captures. */
void sweep_backward(Sweep *sweep, const Node *lambda);

/* ---- control.c ---- */

const Node *loop_forward(Sweep *sweep, const Local *local);
void loop_backward(Sweep *sweep, const Local *local);
void if_backward(Sweep *sweep, const Local *local);

/* ---- cotangent.c ---- */

/* The strand's value: a tensor, or a sequence of them. */
const Node *strand_value(Sweep *sweep, const Part *strand);
const Type *cotangent_type(Sweep *sweep, const Part *strand);
/* Adds to an active strand's cotangent. NULL is zero, and a scalar stands for every element. */
void cotangent_add(Sweep *sweep, Part *strand, const Node *contribution);
/* The cotangent so far, written out in full. */
const Node *cotangent_full(Sweep *sweep, const Part *strand);
/* The same for each strand, as a struct. */
const Node *cotangents_full(Sweep *sweep, Strands strands);
/* One field of each element of a sequence of structs. */
const Node *sequence_field(Builder *builder, const Node *sequence, size_t index);

#endif
