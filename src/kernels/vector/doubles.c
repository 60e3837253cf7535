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

void VARIANT(sum_squares)(size_t rows, size_t width, void *out, const void *input) {
  enum { TOTALS = 4 };
  for (size_t row = 0; row < rows; row++) {
    const float *source = (const float *)input + row * width;
    Doubles totals[TOTALS] = {{0}};
    size_t at = 0;
    for (; at + TOTALS * DOUBLES <= width; at += TOTALS * DOUBLES) {
      UNROLLED for (int t = 0; t < TOTALS; t++) {
        Doubles x =
            __builtin_convertvector(*(const HalfFloats *)(source + at + t * DOUBLES), Doubles);
        totals[t] = MULTIPLY_ADD(x, x, totals[t]);
      }
    }
    Doubles lanes = totals[0] + totals[1] + (totals[2] + totals[3]);
    double total = 0;
    for (; at < width; at++) total += (double)source[at] * source[at];
    UNROLLED for (int lane = 0; lane < DOUBLES; lane++) total += lanes[lane];
    ((double *)out)[row] = total;
  }
}
