#include "programs/client_type.h"

const Type *batches_type(Types *types, const Dataset *dataset, Error *error) {
  return type_sequence(types, batch_type(types, &dataset->layout, error), error);
}

static const Shape key_shape = {DTYPE_UINT32, 1, {2}};

const Type *key_type(Types *types, Error *error) { return type_tensor(types, &key_shape, error); }

Value *key_value(RandomKey key, Error *error) {
  return value_tensor_copy(&key_shape, key.words, error);
}

const Type *client_type(Types *types, const Type *batches, const Type *memory, bool has_min_rows,
                        Error *error) {
  Field fields[] = {{.name = "id", .type = type_scalar(types, DTYPE_STRING, error)},
                    {.name = "key", .type = key_type(types, error)},
                    {.name = "data", .type = batches},
                    {.name = MIN_ROWS_FIELD, .type = type_scalar(types, DTYPE_INT32, error)},
                    {.name = "memory", .type = memory}};
  if (!has_min_rows) fields[3] = fields[4];
  return type_struct(types, fields, 4 + has_min_rows, error);
}
