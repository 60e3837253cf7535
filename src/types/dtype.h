/* The types of tensor elements. */
#ifndef HANSA_TYPES_DTYPE_H
#define HANSA_TYPES_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

/* The numbers are those of the wire format. */
typedef enum {
  DTYPE_INVALID = 0,
  DTYPE_FLOAT32 = 1,
  DTYPE_FLOAT64 = 2,
  DTYPE_INT32 = 3,
  DTYPE_UINT8 = 4,
  DTYPE_INT16 = 5,
  DTYPE_INT8 = 6,
  DTYPE_STRING = 7,
  DTYPE_COMPLEX64 = 8,
  DTYPE_INT64 = 9,
  DTYPE_BOOL = 10, /* one byte, 0 or 1 */
  DTYPE_BFLOAT16 = 14,
  DTYPE_UINT16 = 17,
  DTYPE_COMPLEX128 = 18,
  DTYPE_FLOAT16 = 19,
  DTYPE_UINT32 = 22,
  DTYPE_UINT64 = 23,
  DTYPE_LIMIT = 24
} DType;

/* Sets of dtypes, as bit masks. */
enum {
  DTYPES_SIGNED = 1 << DTYPE_INT8 | 1 << DTYPE_INT16 | 1 << DTYPE_INT32 | 1 << DTYPE_INT64,
  DTYPES_UNSIGNED = 1 << DTYPE_UINT8 | 1 << DTYPE_UINT16 | 1 << DTYPE_UINT32 | 1 << DTYPE_UINT64,
  DTYPES_INTEGER = DTYPES_SIGNED | DTYPES_UNSIGNED,
  DTYPES_FLOAT = 1 << DTYPE_FLOAT32 | 1 << DTYPE_FLOAT64,
  DTYPES_HALF = 1 << DTYPE_FLOAT16 | 1 << DTYPE_BFLOAT16,
  DTYPES_COMPLEX = 1 << DTYPE_COMPLEX64 | 1 << DTYPE_COMPLEX128,
  DTYPES_BOOL = 1 << DTYPE_BOOL,
  DTYPES_INEXACT = DTYPES_FLOAT | DTYPES_HALF | DTYPES_COMPLEX,
  DTYPES_ORDERED = DTYPES_INTEGER | DTYPES_FLOAT | DTYPES_HALF,
  DTYPES_NUMBER = DTYPES_INTEGER | DTYPES_INEXACT,
  DTYPES_ALL = DTYPES_NUMBER | DTYPES_BOOL | 1 << DTYPE_STRING
};

/* An element of a `str` tensor: any bytes, owned by the tensor. */
typedef struct {
  const char *bytes;
  size_t length;
} String;

static inline bool dtype_in(DType dtype, unsigned set) {
  return (unsigned)dtype < DTYPE_LIMIT && (set >> dtype & 1) != 0;
}

const char *dtype_name(DType dtype);
size_t dtype_size(DType dtype);
/* DTYPE_INVALID if no dtype has that name. */
DType dtype_from_name(const char *name, size_t length);

#endif
