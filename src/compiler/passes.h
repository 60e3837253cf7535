/* TFF's compiler passes. Each takes and gives closed IR. */
#ifndef HANSA_COMPILER_PASSES_H
#define HANSA_COMPILER_PASSES_H

#include "compiler/cut.h"

/* Inlines called lambdas, binds each call once in a flat block, and drops what is not used. */
const Node *pass_call_dominant(Builder *builder, const Node *lambda);
/* The same, for a use that has nowhere to print. */
const Node *pass_drop_prints(Builder *builder, const Node *lambda);
/* Gives the placed types in the parameter their placement's default for `all_equal`, and turns
 * federated_map_all_equal into federated_map. */
const Node *pass_normalize_all_equal(Builder *builder, const Node *lambda);
/* For a lambda that works at one placement: the same work, on members. */
const Node *pass_strip_placement(Builder *builder, const Node *lambda);

/* f(x) = after(<x, operations(before(x))>), where each operation is called once. */
typedef struct {
  const Node *before; /* gives a field OP_param for each operation */
  const Node *after;  /* takes <original_arg,intrinsic_results>, with a field OP_result for each */
} Halves;

/* The lambda has been through compile_expand. The operations are among federated_broadcast, the
 * secure sums and federated_aggregate, which stands for every other aggregation that folds. A
 * lambda with no parameter has <> as its original_arg. */
Halves pass_align_and_split(Builder *builder, const Node *lambda, const Op *const *ops,
                            size_t count);

#endif
