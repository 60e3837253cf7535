#include "compiler/shared_noise.h"

#include "compiler/expand.h"
#include "ops/core.h"
#include "ops/operator.h"
#include "ops/tensor.h"

static const Node *distribute_call(Replay *replay, const Node *function, const Node *argument) {
  Builder *builder = replay->builder;
  const double *counts = replay->state;
  if (function->kind != NODE_INTRINSIC || function->op != &op_federated_private_sum)
    return build_call(builder, function, argument);
  const Node *operands[] = {build_select(builder, argument, 0), build_select(builder, argument, 1),
                            build_scalar(builder, DTYPE_FLOAT64, counts[0]),
                            build_scalar(builder, DTYPE_FLOAT64, counts[1]),
                            build_scalar(builder, DTYPE_FLOAT64, counts[2])};
  return build_intrinsic(builder, &op_federated_shared_sum, operands);
}

const Node *shared_noise_distribute(Builder *builder, const Node *lambda, size_t client_count,
                                    Quorum quorum) {
  double counts[] = {(double)quorum.needed, (double)quorum.colluders, (double)client_count};
  Replay replay = {.builder = builder, .call = distribute_call, .state = counts};
  lambda = replay_node(&replay, compile_expand(builder, lambda));
  map_destroy(&replay.bindings);
  return lambda;
}
