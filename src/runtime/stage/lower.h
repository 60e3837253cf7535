/* Turns one stage of a program into local functions that plans can run. All the stage's
 * aggregations become one fold. */
#ifndef HANSA_RUNTIME_STAGE_LOWER_H
#define HANSA_RUNTIME_STAGE_LOWER_H

#include "compiler/stages.h"
#include "ir/captures.h"
#include "runtime/stage/pass.h"

typedef LIST(const Node *) NodeList;

/* What the fields of a pass's S and C stand for. The caller frees the lists. */
typedef struct {
  CaptureList shared;  /* single leaves, so that the clients get no more than they read */
  CaptureList columns; /* whole variables */
} PassInputs;

/* A struct with a field for each aggregation that folds. */
const Type *lower_accumulator_type(Builder *builder, const Stage *stage);
/* The fields of K are the `kept` atoms. */
bool lower_pass(Builder *builder, const Stages *stages, size_t index, const NodeList *kept,
                Pass *pass, PassInputs *inputs);
/* An open lambda with no parameter. It reports the stage before, whose accumulator that is, does
 * the stage's server work, and gives a struct of the `wanted` atoms. */
const Node *lower_server(Builder *builder, const Stages *stages, size_t index,
                         const Variable *accumulator, const NodeList *wanted);

/* The pass as a program for a range of clients: (<S,<{C1}@CLIENTS,...>> -> <<A1@SERVER,...>,
 * <{K1}@CLIENTS,...>>). Its accumulators are not reported, so that they can be merged. */
const Node *lower_partial(Builder *builder, const Stage *stage, const Pass *pass,
                          const CaptureList *shared);

#endif
