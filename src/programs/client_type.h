/* Gives the types of what a training program receives from each client. The clients layer makes
 * values of them. */
#ifndef HANSA_PROGRAMS_CLIENT_TYPE_H
#define HANSA_PROGRAMS_CLIENT_TYPE_H

#include "base/random.h"
#include "data/dataset.h"

/* A sequence of batches, such as <x=float32[?,13],y=int32[?]>*. */
const Type *batches_type(Types *types, const Dataset *dataset, Error *error);

/* uint32[2] */
const Type *key_type(Types *types, Error *error);
Value *key_value(RandomKey key, Error *error);

/* <id=str,key=uint32[2],data=batches,memory=memory>. An algorithm that keeps a cache also gets
 * `min_rows`, an int32 before the memory: the fewest rows behind anything that may leave. */
const Type *client_type(Types *types, const Type *batches, const Type *memory, bool has_min_rows,
                        Error *error);
#define MIN_ROWS_FIELD "min_rows"

#endif
