#include "kernels/vector/panel.h"

#include "kernels/half.h"
#include "kernels/vector/transpose.h"

#ifndef VARIANT_FLOAT64

typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));

/* Each lane has a number in its upper 16 bits, and zeros in the rest. */
INLINE Vector widen(DType dtype, Words bits) {
  if (dtype == DTYPE_BFLOAT16) return (Vector)bits;
  enum { ONE = 1 << 23, REBIAS = (127 - 15) * ONE };
  Bits size = (Bits)(bits << 1 >> 4), normal = size + REBIAS;
  Vector large = (Vector)(normal + ((size >= 31 * ONE) & REBIAS));
  Vector small = (Vector)(normal + ONE) - 0x1p-14F;
  return with_sign_of(choose(size < ONE, small, large), (Vector)bits);
}

INLINE void pack_plain(DType dtype, Panel panel, Real *packed) {
  for (size_t k = 0; k < panel.depth; k++, panel.source += panel.stride) {
    UNROLLED for (int at = 0; at < STREAM_PANEL; at += LANES, packed += LANES) {
      if (dtype == DTYPE_FLOAT32)
        store(packed, load((const Real *)panel.source + at));
      else
        store(packed, widen(dtype, (Words)load_halves((const uint16_t *)panel.source + at) << 16));
    }
  }
}

/* 16-bit numbers are transposed in pairs, and parted afterwards. Gives the depth that it did. */
INLINE size_t pack_transposed(DType dtype, Panel panel, Real *packed) {
  size_t run = dtype == DTYPE_FLOAT32 ? 4 : 8, depth = panel.depth / run * run;
  size_t offsets[LANES];
  fill_offsets(offsets, LANES, panel.stride);
  for (size_t at = 0; at < STREAM_PANEL; at += LANES) {
    const char *source = panel.source + at * panel.stride;
    Real *out = packed + at;
    for (size_t k = 0; k < depth; k += run, source += sizeof(Quad), out += run * STREAM_PANEL) {
      Vector columns[4];
      load_transposed(columns, source, offsets);
      UNROLLED for (int i = 0; i < 4; i++) {
        if (dtype == DTYPE_FLOAT32) {
          store(out + i * STREAM_PANEL, columns[i]);
          continue;
        }
        store(out + 2 * i * STREAM_PANEL, widen(dtype, (Words)columns[i] << 16));
        store(out + (2 * i + 1) * STREAM_PANEL, widen(dtype, (Words)columns[i] & 0xFFFF0000));
      }
    }
  }
  return depth;
}

INLINE Real read_element(DType dtype, const char *row, size_t index) {
  if (dtype == DTYPE_FLOAT32) return ((const Real *)row)[index];
  uint16_t bits = ((const uint16_t *)row)[index];
  return dtype == DTYPE_BFLOAT16 ? bfloat16_to_float(bits) : float16_to_float(bits);
}

INLINE void pack(DType dtype, Panel panel, Real *packed, size_t depth) {
  size_t k = 0;
  if (panel.columns == STREAM_PANEL && panel.transposed) {
    k = pack_transposed(dtype, panel, packed);
  } else if (panel.columns == STREAM_PANEL) {
    pack_plain(dtype, panel, packed);
    k = panel.depth;
  }
  if (k < depth) memset(packed + k * STREAM_PANEL, 0, (depth - k) * STREAM_PANEL * sizeof(Real));
  for (; k < panel.depth; k++)
    for (size_t j = 0; j < panel.columns; j++)
      packed[k * STREAM_PANEL + j] = panel.transposed
                                         ? read_element(dtype, panel.source + j * panel.stride, k)
                                         : read_element(dtype, panel.source + k * panel.stride, j);
}

void pack_panel(const Panel *panel, Real *packed, size_t depth) {
  switch (panel->dtype) {
  case DTYPE_BFLOAT16: pack(DTYPE_BFLOAT16, *panel, packed, depth); break;
  case DTYPE_FLOAT16: pack(DTYPE_FLOAT16, *panel, packed, depth); break;
  default: pack(DTYPE_FLOAT32, *panel, packed, depth);
  }
}

#endif
