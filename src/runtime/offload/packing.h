/* Turns several values of one type into the packed form that hansa_engine.h describes, and back. */
#ifndef HANSA_RUNTIME_OFFLOAD_PACKING_H
#define HANSA_RUNTIME_OFFLOAD_PACKING_H

#include "base/list.h"
#include "values/batching.h"

/* The batchings whose rows packed values have named. */
typedef LIST(const Batching *) Tables;

/* NULL if it has none of that number. */
const Batching *tables_find(const Tables *tables, int64_t number);

/* Gives a struct of tensors. `wanted` is NULL, or says which leaves to pack. With no tables, every
 * sequence is packed whole. */
Value *pack_values(const Type *type, Value *const *values, size_t count, const bool *wanted,
                   Tables *tables, Error *error);
/* Gives a struct of the `count` values, which have been checked. Each source must be empty. */
Value *unpack_values(const Type *type, Value *const *tensors, size_t count, Error *error);

#endif
