/* The operations that fail on an index which is out of range, and a pass after which none can. */
#ifndef HANSA_COMPILER_INDICES_H
#define HANSA_COMPILER_INDICES_H

#include "ir/builder.h"
#include "ir/op.h"

/* The indices, or the labels, are this operand of each such operation. */
enum { INDICES_OPERAND = 1 };

/* The axis that the indices run along. If negative, it counts from the last. */
typedef struct {
  size_t operand;
  int64_t axis;
} IndexedAxis;

/* Gives false for any other operation. */
bool indices_find_axis(const Op *op, const Node *const *operands, IndexedAxis *found);

/* Takes a closed lambda. Gives it expanded, with each index moved to the nearest that is in range.
 */
const Node *indices_confine(Builder *builder, const Node *lambda);

#endif
