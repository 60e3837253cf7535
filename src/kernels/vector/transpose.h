/* Turns rows of 32-bit numbers into columns, in registers. */
#ifndef HANSA_KERNELS_VECTOR_TRANSPOSE_H
#define HANSA_KERNELS_VECTOR_TRANSPOSE_H

#include "kernels/vector/vector.h"

#ifndef VARIANT_FLOAT64

/* Vector i gets the ith 32 bits of each of LANES rows, which start that many bytes on. */
INLINE void load_transposed(Vector *out, const char *source, const size_t *offsets) {
  Vector rows[4];
  UNROLLED for (int i = 0; i < 4; i++) rows[i] = load_quads(source, offsets + i);
  Vector low[] = {interleave_low(rows[0], rows[2]), interleave_low(rows[1], rows[3])};
  Vector high[] = {interleave_high(rows[0], rows[2]), interleave_high(rows[1], rows[3])};
  out[0] = interleave_low(low[0], low[1]);
  out[1] = interleave_high(low[0], low[1]);
  out[2] = interleave_low(high[0], high[1]);
  out[3] = interleave_high(high[0], high[1]);
}

#endif
#endif
