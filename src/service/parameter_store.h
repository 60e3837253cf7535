/* Holds the parameters that callers have sent to a worker or a site, and provides them when their
 * programs arrive. Each caller has its own, so that a digest gives no one another's weights. */
#ifndef HANSA_SERVICE_PARAMETER_STORE_H
#define HANSA_SERVICE_PARAMETER_STORE_H

#include "service/leases.h"

/* Thread-safe. */
typedef struct ParameterStore ParameterStore;

/* What it holds counts toward the store's limit on memory. All three arguments outlive it. */
ParameterStore *parameter_store_create(Engine *engine, Store *store, Leases *leases, Error *error);
/* Accepts NULL. */
void parameter_store_destroy(ParameterStore *parameters);

/* Takes a piece from the lease's caller, and gives how many bytes of its parameter are here. A
 * parameter is checked against its digest when its last byte arrives. */
bool parameter_store_add(ParameterStore *parameters, const Wire__Id *lease,
                         const Wire__ParameterPiece *piece, uint64_t *held_bytes, Error *error);
/* A whole parameter of the lease's caller. The name is only for the error. */
Value *parameter_store_find(ParameterStore *parameters, const Wire__Id *lease, const char *name,
                            const Digest *digest, Error *error);
/* Frees the parameters of callers that have no lease left. */
void parameter_store_sweep(ParameterStore *parameters);

#endif
