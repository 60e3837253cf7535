#include "types/dtype.h"

#include <string.h>

static const struct {
  const char *name;
  size_t size;
} dtypes[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = {"bool", 1},
    [DTYPE_INT8] = {"int8", 1},
    [DTYPE_INT16] = {"int16", 2},
    [DTYPE_INT32] = {"int32", 4},
    [DTYPE_INT64] = {"int64", 8},
    [DTYPE_UINT8] = {"uint8", 1},
    [DTYPE_UINT16] = {"uint16", 2},
    [DTYPE_UINT32] = {"uint32", 4},
    [DTYPE_UINT64] = {"uint64", 8},
    [DTYPE_FLOAT16] = {"float16", 2},
    [DTYPE_BFLOAT16] = {"bfloat16", 2},
    [DTYPE_FLOAT32] = {"float32", 4},
    [DTYPE_FLOAT64] = {"float64", 8},
    [DTYPE_COMPLEX64] = {"complex64", 8},
    [DTYPE_COMPLEX128] = {"complex128", 16},
    [DTYPE_STRING] = {"str", sizeof(String)},
};

const char *dtype_name(DType dtype) { return dtypes[dtype].name; }

size_t dtype_size(DType dtype) { return dtypes[dtype].size; }

DType dtype_from_name(const char *name, size_t length) {
  for (DType dtype = 0; dtype < DTYPE_LIMIT; dtype++) {
    const char *known = dtypes[dtype].name;
    if (known != NULL && strlen(known) == length && memcmp(known, name, length) == 0) return dtype;
  }
  return DTYPE_INVALID;
}
