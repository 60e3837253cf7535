/* Works out what an integer tensor's elements lie between, whatever the data is. */
#ifndef HANSA_COMPILER_BOUNDS_H
#define HANSA_COMPILER_BOUNDS_H

#include "compiler/facts.h"
#include "ir/op.h"

Bounds bounds_of_constant(const Value *value);

/* For a call whose shapes have been checked, given each operand's fact. */
Bounds bounds_of_call(const TensorCall *call, const Node *const *operands, const Fact *const *facts,
                      DType result);

#endif
