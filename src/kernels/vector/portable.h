/* The primitives of vector.h in plain C, which compilers turn into SSE2 or Neon. */
#ifndef HANSA_KERNELS_VECTOR_PORTABLE_H
#define HANSA_KERNELS_VECTOR_PORTABLE_H

typedef size_t Part;

INLINE Part first_lanes(size_t count) { return count; }
static inline Vector load_part_or(const Real *source, Part part, Vector rest) {
  if (part == LANES) return load(source);
  UNROLLED for (size_t lane = 0; lane < LANES - 1; lane++) {
    if (lane < part) rest[lane] = source[lane];
  }
  return rest;
}
INLINE Vector load_part(const Real *source, Part part) {
  return load_part_or(source, part, splat(0));
}
static inline void store_part(Real *target, Part part, Vector value) {
  if (part == LANES) {
    store(target, value);
    return;
  }
  UNROLLED for (size_t lane = 0; lane < LANES - 1; lane++) {
    if (lane < part) target[lane] = value[lane];
  }
}

INLINE Bits load_truths(const uint8_t *source, size_t count) {
  Bits ones = {0};
  for (size_t lane = 0; lane < count; lane++) ones[lane] = source[lane];
  return -ones;
}
INLINE void store_truths(uint8_t *target, size_t count, Bits mask) {
  for (size_t lane = 0; lane < count; lane++) target[lane] = mask[lane] & 1;
}

INLINE Vector choose(Bits mask, Vector a, Vector b) {
  return (Vector)((mask & (Bits)a) | (~mask & (Bits)b));
}
INLINE size_t count_at_most(Vector a, Vector b) {
  Bits holds = a <= b;
  Whole count = 0;
  UNROLLED for (int lane = 0; lane < LANES; lane++) count -= holds[lane];
  return (size_t)count;
}
#if defined __aarch64__ && !defined VARIANT_FLOAT64
#include <arm_neon.h>
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
#else
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
#endif
/* Rounding a double's square root to float is exact rounding too. */
INLINE Vector square_root(Vector x) {
  for (size_t lane = 0; lane < LANES; lane++) x[lane] = (Real)sqrt((double)x[lane]);
  return x;
}
static inline Vector greater_of(Vector a, Vector b) { return choose(a > b, a, b); }
INLINE Vector lesser_of(Vector a, Vector b) { return choose(a < b, a, b); }

INLINE Vector across_lanes(Vector x, Vector (*combine)(Vector, Vector)) {
  Vector all = splat(x[0]);
  UNROLLED for (size_t lane = 1; lane < LANES; lane++) all = combine(all, splat(x[lane]));
  return all;
}

INLINE Quad lane_sums(Vector a, Vector b, Vector c, Vector d) {
  Quad sums = {0};
  for (size_t lane = 0; lane < LANES; lane++) sums += (Quad){a[lane], b[lane], c[lane], d[lane]};
  return sums;
}

#ifndef VARIANT_FLOAT64
INLINE Bits load_halves(const uint16_t *source) {
  uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
  memcpy(&halves, source, sizeof halves);
  return __builtin_convertvector(halves, Bits);
}
INLINE Vector load_quads(const char *source, const size_t *offsets) {
  Vector quad;
  memcpy(&quad, source + offsets[0], sizeof quad);
  return quad;
}
INLINE Vector interleave_low(Vector a, Vector b) { return (Vector){a[0], b[0], a[1], b[1]}; }
INLINE Vector interleave_high(Vector a, Vector b) { return (Vector){a[2], b[2], a[3], b[3]}; }
#endif

#endif
