/* Follows the shapes of tensors through sequences of a fixed length, as a recurrent layer has. */
#ifndef HANSA_COMPILER_SEQUENCES_H
#define HANSA_COMPILER_SEQUENCES_H

#include "compiler/facts.h"
#include "ir/op.h"

/* For a call of unstack, stack, sequence_zip or sequence_reverse, given each operand's fact. Gives
 * NULL for any other call, and for one whose sizes may not fit on some data. */
const Fact *sequences_follow(Builder *builder, const Node *call, const Fact *const *operands);

#endif
