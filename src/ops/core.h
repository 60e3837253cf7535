/* The operations that are not tensor operations. */
#ifndef HANSA_OPS_CORE_H
#define HANSA_OPS_CORE_H

#include "base/secret.h"
#include "ir/op.h"

/* Operators that choose an operation by placement. */
extern const Op op_federated_broadcast_operator, op_federated_value, op_federated_eval,
    op_federated_zip;
/* The operator, which chooses an operation by whether it is given a weight. */
extern const Op op_federated_mean;

extern const Op op_federated_broadcast, op_federated_value_at_clients, op_federated_value_at_server,
    op_federated_eval_at_clients, op_federated_eval_at_server, op_federated_map, op_federated_apply,
    op_federated_map_all_equal, op_federated_zip_at_clients, op_federated_zip_at_server,
    op_federated_collect, op_federated_select, op_federated_secure_select;

extern const Op op_federated_broadcast_to_custom, op_federated_value_at_custom,
    op_federated_eval_at_custom, op_federated_zip_at_custom;

extern const Op op_federated_sum, op_federated_unweighted_mean, op_federated_weighted_mean,
    op_federated_min, op_federated_max, op_federated_aggregate, op_federated_reduce,
    op_federated_secure_sum, op_federated_secure_sum_bitwidth, op_federated_secure_modular_sum;

/* (x, bound, rule): what a secure sum adds for one client's tensor. Fails if it is out of range. */
extern const Op op_secure_input;
typedef enum { SECURE_MAX_INPUT, SECURE_BITWIDTH, SECURE_MODULUS } SecureRule;

extern const Op op_sequence_map, op_sequence_reduce, op_sequence_sum, op_sequence_scan,
    op_sequence_reverse, op_sequence_zip, op_stack, op_concatenate_all, op_unstack;

extern const Op op_if_else, op_while_loop;

extern const Op op_custom_gradient; /* (value, x, backward) */
extern const Op op_print;
/* What that operation does. A tensor needs no type. */
bool print_value(String label, const Value *value, const Type *type, Error *error);

extern const Op op_generic_plus, op_generic_multiply, op_generic_divide;

extern const Op op_federated_private_sum, op_private_sum, op_private_sample, op_discrete_noise,
    op_private_clip, op_private_noise;

/* Noise of which each client adds a share. */
extern const Op op_noise_share, op_federated_shared_sum;

/* A deviation or a rate that is written in the program, or else NaN. */
double private_literal(const Node *operand);
/* A norm is taken to be this many times larger, which covers its rounding. */
#define PRIVATE_NORM_MARGIN (1 + 1e-7)
/* (sample, like), (x) and (total, deviation, key, first). The like has at most MOST_IN_A_RUN rows.
 */
extern const Op op_private_runs, op_private_squares, op_private_noised;
enum { MOST_IN_A_RUN = 10 };
/* The same structure of tensors, with that change to each one's shape. */
typedef void ShapeChange(Shape *shape, int64_t to);
const Type *private_map_shapes(Builder *builder, const Type *type, ShapeChange *change, int64_t to);
/* The meaning of private_sample. */
Value *private_take_sample(Evaluator *evaluator, const Op *op, const Type *type, Value *argument);
/* Opens the stream that an operation on examples draws from. */
void private_open(Secret *secret, char purpose, const uint32_t *key);
/* What private_sum and private_sample draw under a key, for an engine that does the rest of their
 * work itself. The second writes 1 for each row that is taken, and else 0. */
void private_add_noise(const uint32_t *key, double deviation, double *numbers, size_t count);
void private_draw_sample(const uint32_t *key, double rate, double *taken, size_t count);

#endif
