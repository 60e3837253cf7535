/* Writes a pass as JSON, for an engine that is not written in C. Structs are gone: each leaf has a
 * slot, whose number is the same in every function that reads it.
 *
 * The object has the functions "zero", "work" and "merge" of pass.h, and "slots". A function has
 * "steps", "results" and "parameters", where null stands for a leaf that it never reads. A step has
 * its "number", its "operation", its "results" and its "operands", one for each parameter. An
 * operand is {"values": slots}, {"like": slots}, {"integers": numbers} or {"function": function}.
 * The operation "external" has at most one operand, and also has a "payload", in hexadecimal.
 *
 * A slot that is a tensor has a "dtype", "sizes" as in its type or null for an unknown rank, and
 * perhaps "constant". One that is a sequence has such "elements". */
#ifndef HANSA_RUNTIME_OFFLOAD_LISTING_H
#define HANSA_RUNTIME_OFFLOAD_LISTING_H

#include "base/list.h"
#include "ir/op.h"
#include "runtime/stage/pass.h"

typedef struct {
  const Type *type;
  Value *constant; /* the pass owns it */
  bool is_read;
} ListedSlot;

/* Start from {0}. */
typedef struct {
  char *text;
  LIST(ListedSlot) slots; /* the leaves of work's parameter come first */
  LIST(const Node *) steps;
} Listing;

bool listing_write(Listing *listing, const Pass *pass, Error *error);
void listing_destroy(Listing *listing);

/* Whether a listing can hold the operation. */
bool listing_has_operation(const Op *op);

#endif
