#include "programs/batches.h"

#include <string.h>

const Type *batches_type(Types *types, const Dataset *dataset, Error *error) {
  const Shape *example = &dataset->example;
  Shape x = {DTYPE_FLOAT32, example->rank + 1, {UNKNOWN}};
  Shape y = {dataset->task == TASK_REGRESSION ? DTYPE_FLOAT32 : DTYPE_INT32, 1, {UNKNOWN}};
  if (dataset->task == TASK_NEXT_CHARACTER) y.dims[y.rank++] = (int64_t)dataset->labels_per_row;
  if (x.rank > MAX_RANK) {
    error_set(error, HANSA_LIMIT_ERROR, "an example has more than %d axes", MAX_RANK - 1);
    return NULL;
  }
  memcpy(x.dims + 1, example->dims, (size_t)example->rank * sizeof *x.dims);
  Field fields[] = {{.name = "x", .type = type_tensor(types, &x, error)},
                    {.name = "y", .type = type_tensor(types, &y, error)}};
  return type_sequence(types, type_struct(types, fields, COUNT_OF(fields), error), error);
}
