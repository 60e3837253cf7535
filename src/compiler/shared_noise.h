/* Moves a program's noise from the server to the clients, so that each adds a share of it before
 * a secure sum. */
#ifndef HANSA_COMPILER_SHARED_NOISE_H
#define HANSA_COMPILER_SHARED_NOISE_H

#include "ir/builder.h"

/* The shares make up the whole noise in a sum of at least `needed` clients, even after `colluders`
 * of them have told the server their own. {0} is for noise that is not shared. */
typedef struct {
  size_t needed, colluders;
} Quorum;

/* Turns each federated_private_sum into a federated_shared_sum of up to that many clients. */
const Node *shared_noise_distribute(Builder *builder, const Node *lambda, size_t client_count,
                                    Quorum quorum);

#endif
