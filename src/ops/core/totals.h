/* Sums, means, extremes and secure sums: aggregations that combine members element by element. */
#ifndef HANSA_OPS_CORE_TOTALS_H
#define HANSA_OPS_CORE_TOTALS_H

#include "ops/core/rules.h"

typedef struct {
  const Op *combine; /* add, minimum or maximum */
  bool mean, weighted, secure;
  SecureRule rule;
} Total;

/* Also for sequence_sum. */
Total total_of(const Op *op);
/* The scalar that the total starts from. */
Value *total_start(const Total *total, DType dtype, Error *error);

/* The `evaluate` and the `fold` of these operations. They share no arithmetic, so each tests the
 * other.
 */
Value *total_evaluate(Evaluator *evaluator, const Op *op, const Type *type, Value *argument);
bool total_fold(Builder *builder, const Op *op, const Type *type, const Node *const *operands,
                Fold *fold);

#endif
