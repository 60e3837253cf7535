/* Elements one at a time, for every dtype. Private to this folder. */
#ifndef HANSA_KERNELS_SCALAR_H
#define HANSA_KERNELS_SCALAR_H

#include "kernels/elementwise.h"
#include "kernels/half.h"

/* Each list applies X(dtype, ...) to its dtypes, named without the DTYPE_ prefix. */
#define EACH_SIGNED(X, ...)                                                                        \
  X(INT8, __VA_ARGS__) X(INT16, __VA_ARGS__) X(INT32, __VA_ARGS__) X(INT64, __VA_ARGS__)
#define EACH_UNSIGNED(X, ...)                                                                      \
  X(UINT8, __VA_ARGS__) X(UINT16, __VA_ARGS__) X(UINT32, __VA_ARGS__) X(UINT64, __VA_ARGS__)
#define EACH_INTEGER(X, ...) EACH_SIGNED(X, __VA_ARGS__) EACH_UNSIGNED(X, __VA_ARGS__)
#define EACH_FLOAT(X, ...) X(FLOAT32, __VA_ARGS__) X(FLOAT64, __VA_ARGS__)
#define EACH_HALF(X, ...) X(FLOAT16, __VA_ARGS__) X(BFLOAT16, __VA_ARGS__)
#define EACH_COMPLEX(X, ...) X(COMPLEX64, __VA_ARGS__) X(COMPLEX128, __VA_ARGS__)
#define EACH_BOOL(X, ...) X(BOOL, __VA_ARGS__)

/* A dtype is Stored in memory and is a Value in arithmetic; `read` and `write` go between them. */
#define ELEMENT_TYPE(dtype, StoredType, ValueType, reader, writer)                                 \
  typedef StoredType Stored##dtype;                                                                \
  typedef ValueType Value##dtype;                                                                  \
  static inline Value##dtype read_##dtype(const void *elements, size_t index) {                    \
    return reader(((const Stored##dtype *)elements)[index]);                                       \
  }                                                                                                \
  static inline void write_##dtype(void *elements, size_t index, Value##dtype value) {             \
    ((Stored##dtype *)elements)[index] = writer(value);                                            \
  }

ELEMENT_TYPE(BOOL, uint8_t, uint8_t, , )
ELEMENT_TYPE(INT8, int8_t, int8_t, , )
ELEMENT_TYPE(INT16, int16_t, int16_t, , )
ELEMENT_TYPE(INT32, int32_t, int32_t, , )
ELEMENT_TYPE(INT64, int64_t, int64_t, , )
ELEMENT_TYPE(UINT8, uint8_t, uint8_t, , )
ELEMENT_TYPE(UINT16, uint16_t, uint16_t, , )
ELEMENT_TYPE(UINT32, uint32_t, uint32_t, , )
ELEMENT_TYPE(UINT64, uint64_t, uint64_t, , )
ELEMENT_TYPE(FLOAT16, uint16_t, double, float16_to_float, float16_from_double)
ELEMENT_TYPE(BFLOAT16, uint16_t, double, bfloat16_to_float, bfloat16_from_double)
ELEMENT_TYPE(FLOAT32, float, float, , )
ELEMENT_TYPE(FLOAT64, double, double, , )
ELEMENT_TYPE(COMPLEX64, float _Complex, float _Complex, , )
ELEMENT_TYPE(COMPLEX128, double _Complex, double _Complex, , )
ELEMENT_TYPE(STRING, String, String, , )

/* The index of an operand's element is the result's index and this. */
static inline size_t index_mask(unsigned repeated, int operand) {
  return repeated >> operand & 1 ? 0 : SIZE_MAX;
}

/* NULL where the function is undefined, or is left to vector/. */
ElementLoop *scalar_loop(ElementFunction function, DType dtype);

#endif
