/* Decides whether a call could fail on some rows and not on others. A failure has no noise on it,
 * so a program that may fail in that way could read its data a bit at a time. */
#ifndef HANSA_COMPILER_FAILURES_H
#define HANSA_COMPILER_FAILURES_H

#include "compiler/facts.h"
#include "ir/op.h"

/* The fact of one example of a sample of such batches. Every int32 in them is a label below the
 * count. */
const Fact *failures_example(Builder *builder, const Type *batch, int64_t class_count);

/* For a call of an operation that has no function to visit, given each operand's fact. Gives
 * whether it works on any data, and then sets the shape and the bounds of a tensor that it makes.
 */
bool failures_excluded(Builder *builder, const Node *call, const Fact *const *operands,
                       bool runs_by_data, Fact *fact);

#endif
