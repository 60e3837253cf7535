#include <math.h>

#include "kernels/scalar.h"
#include "kernels/variant.h"

static inline int64_t saturate_signed(double value, size_t size) {
  int64_t highest = INT64_MAX >> (64 - 8 * size), lowest = -highest - 1;
  if (value >= (double)highest) return highest;
  if (value <= (double)lowest) return lowest;
  return isnan(value) ? 0 : (int64_t)value;
}

static inline uint64_t saturate_unsigned(double value, size_t size) {
  uint64_t highest = UINT64_MAX >> (64 - 8 * size);
  if (value >= (double)highest) return highest;
  return value > 0 ? (uint64_t)value : 0;
}

#define PLAIN(value, to) (value)
#define TRUTH(value, to) ((value) != 0)
#define SIGNED(value, to) saturate_signed((double)(value), sizeof(Value##to))
#define UNSIGNED(value, to) saturate_unsigned((double)(value), sizeof(Value##to))

#define TO_EACH(X, from, TO_SIGNED, TO_UNSIGNED)                                                   \
  EACH_SIGNED(X, from, TO_SIGNED)                                                                  \
  EACH_UNSIGNED(X, from, TO_UNSIGNED)                                                              \
  EACH_FLOAT(X, from, PLAIN)                                                                       \
  EACH_HALF(X, from, PLAIN) EACH_COMPLEX(X, from, PLAIN) EACH_BOOL(X, from, TRUTH)
#define FROM_WHOLE(X, from) TO_EACH(X, from, PLAIN, PLAIN)
#define FROM_INEXACT(X, from) TO_EACH(X, from, SIGNED, UNSIGNED)

/* The sources are spelled out because a list cannot expand inside itself. */
// clang-format off
#define EACH_CAST(X)                                                                               \
  FROM_WHOLE(X, BOOL)                                                                              \
  FROM_WHOLE(X, INT8) FROM_WHOLE(X, INT16) FROM_WHOLE(X, INT32) FROM_WHOLE(X, INT64)               \
  FROM_WHOLE(X, UINT8) FROM_WHOLE(X, UINT16) FROM_WHOLE(X, UINT32) FROM_WHOLE(X, UINT64)           \
  FROM_INEXACT(X, FLOAT16) FROM_INEXACT(X, BFLOAT16)                                               \
  FROM_INEXACT(X, FLOAT32) FROM_INEXACT(X, FLOAT64)                                                \
  FROM_INEXACT(X, COMPLEX64) FROM_INEXACT(X, COMPLEX128)
// clang-format on

#define DEFINE_CAST(to, from, CONVERT)                                                             \
  static void cast_##from##_##to(size_t count, void *out, const void *const *operands,             \
                                 unsigned repeated) {                                              \
    const void *input = operands[0];                                                               \
    for (size_t i = 0; i < count; i++)                                                             \
      write_##to(out, i, (Value##to)CONVERT(read_##from(input, i &index_mask(repeated, 0)), to));  \
  }
EACH_CAST(DEFINE_CAST)

#define LIST_CAST(to, from, CONVERT) [DTYPE_##from][DTYPE_##to] = cast_##from##_##to,
static ElementLoop *const casts[DTYPE_LIMIT][DTYPE_LIMIT] = {EACH_CAST(LIST_CAST)};

ElementLoop *cast_loop(DType from, DType to) {
  if (!dtype_in(from, DTYPES_ALL) || !dtype_in(to, DTYPES_ALL)) return NULL;
  return from == DTYPE_FLOAT32 && to == DTYPE_FLOAT64 ? variant_for(from)->widen : casts[from][to];
}
