#include "kernels/search.h"

/* Several searches take each step together, so that their reads from memory overlap. */
enum { TOGETHER = 32 };

#define DEFINE_SEARCH(name, Number)                                                                \
  static void name(const Search *search, int32_t *out, const Number *sorted,                       \
                   const Number *values) {                                                         \
    for (size_t first = 0; first < search->value_count; first += TOGETHER) {                       \
      size_t end =                                                                                 \
          first + TOGETHER < search->value_count ? first + TOGETHER : search->value_count;         \
      for (size_t i = first; i < end; i++) out[i] = 0;                                             \
      for (int32_t left = (int32_t)search->sorted_count; left > 0; left /= 2) {                    \
        int32_t half = left - left / 2;                                                            \
        for (size_t i = first; i < end; i++)                                                       \
          out[i] += half & -(int32_t)(sorted[out[i] + half - 1] <= values[i]);                     \
      }                                                                                            \
    }                                                                                              \
  }
DEFINE_SEARCH(search_float32, float)
DEFINE_SEARCH(search_float64, double)
DEFINE_SEARCH(search_int32, int32_t)
DEFINE_SEARCH(search_int64, int64_t)

void search_run(const Search *search, int32_t *out, const void *sorted, const void *values) {
  switch (search->dtype) {
  case DTYPE_FLOAT32: search_float32(search, out, sorted, values); break;
  case DTYPE_FLOAT64: search_float64(search, out, sorted, values); break;
  case DTYPE_INT32: search_int32(search, out, sorted, values); break;
  default: search_int64(search, out, sorted, values);
  }
}
