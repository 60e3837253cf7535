/* Runs a function of one example on several at once. Each tensor that depends on the example gets a
 * first axis for the examples, so that a product by the weights reads them once for all. */
#ifndef HANSA_COMPILER_EXAMPLES_LOCKSTEP_H
#define HANSA_COMPILER_EXAMPLES_LOCKSTEP_H

#include "ir/builder.h"

/* Start from the first two, and end with lockstep_destroy. With a count above 1, every call that
 * depends on the example must be a tensor operation of known sizes, whose bits for one example are
 * the same at any place among the others: see `are_plain`. */
typedef struct {
  Builder *builder;
  int64_t count;
  Replay first;    /* the function on the first example. With several, only its types are used */
  Map all;         /* from each variable that depends on the example to its leaves, for them all */
  Map calls;       /* from each variable to the call that makes it */
  bool are_plain;  /* whether a count above 1 would do */
  size_t elements; /* of all the tensors that one example makes */
} Lockstep;

/* Builds the lambda's body in the open scope. Each leaf of `rows` has a row for each example, and
 * the lambda takes one such row, with its first axis. */
void lockstep_run(Lockstep *examples, const Node *lambda, const Node *rows);
void lockstep_destroy(Lockstep *examples);

/* These take tensors of the lambda's own body. */
bool lockstep_vary(const Lockstep *examples, const Node *atom);
/* Its value for the first example. */
const Node *lockstep_first(Lockstep *examples, const Node *atom);
/* Its values along a new first axis. */
const Node *lockstep_all(Lockstep *examples, const Node *atom);
/* The call that makes it, or NULL. */
const Node *lockstep_source(const Lockstep *examples, const Node *atom);

#endif
