/* Runs an operation at a custom placement. Its `evaluate` knows only a server and that server's
 * clients, so it is called once for each group: the devices of one hospital stand for the clients,
 * and the hospital for the server. */
#ifndef HANSA_RUNTIME_GROUPS_H
#define HANSA_RUNTIME_GROUPS_H

#include "ir/op.h"
#include "values/cardinality.h"

/* The intrinsic's type has a custom placement, and the argument suits the cardinalities. */
Value *groups_evaluate(Evaluator *evaluator, const Cardinalities *cardinalities,
                       const Node *intrinsic, Value *argument);

#endif
