/* Between float32 and float64. */
#include "kernels/vector/doubles.h"

typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4)));

void VARIANT(widen)(size_t count, void *out, const void *const *operands, unsigned repeated) {
  const float *source = operands[0];
  size_t at = 0;
  for (; repeated == 0 && at + DOUBLES <= count; at += DOUBLES)
    *(Doubles *)((double *)out + at) =
        __builtin_convertvector(*(const HalfFloats *)(source + at), Doubles);
  for (; at < count; at++) ((double *)out)[at] = source[repeated == 0 ? at : 0];
}

void VARIANT(round_sums)(size_t count, void *out, const void *const *operands, unsigned repeated) {
  (void)repeated;
  const double *first = operands[0], *second = operands[1];
  size_t at = 0;
  for (; at + DOUBLES <= count; at += DOUBLES)
    *(HalfFloats *)((float *)out + at) = __builtin_convertvector(
        *(const Doubles *)(first + at) + *(const Doubles *)(second + at), HalfFloats);
  for (; at < count; at++) ((float *)out)[at] = (float)(first[at] + second[at]);
}
