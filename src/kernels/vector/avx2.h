/* The primitives of vector.h, for AVX2 with FMA. */
#ifndef HANSA_KERNELS_VECTOR_AVX2_H
#define HANSA_KERNELS_VECTOR_AVX2_H

#include <immintrin.h>

typedef size_t Part;

INLINE Part first_lanes(size_t count) { return count; }
INLINE __m256i part_mask(Part part) {
  return (__m256i)((Bits){0, 1, 2, 3, 4, 5, 6, 7} < (Whole)part);
}
INLINE Vector load_part(const Real *source, Part part) {
  return _mm256_maskload_ps(source, part_mask(part));
}
INLINE Vector load_part_or(const Real *source, Part part, Vector rest) {
  return _mm256_blendv_ps(rest, load_part(source, part), (Vector)part_mask(part));
}
/* In pieces, since a masked store is slow on AMD's processors. */
INLINE void store_part(Real *target, Part part, Vector value) {
  if (part == LANES) {
    store(target, value);
    return;
  }
  __m128 rest = _mm256_castps256_ps128(value);
  if (part & 4) {
    _mm_storeu_ps(target, rest);
    rest = _mm256_extractf128_ps(value, 1);
  }
  if (part & 2) {
    memcpy(target + (part & 4), &rest, 2 * sizeof(Real));
    rest = _mm_movehl_ps(rest, rest);
  }
  if (part & 1) target[part - 1] = rest[0];
}

INLINE Bits load_truths(const uint8_t *source, size_t count) {
  long long bytes = 0;
  memcpy(&bytes, source, count);
  return -(Bits)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}
INLINE void store_truths(uint8_t *target, size_t count, Bits mask) {
  __m256i ones = (__m256i)-mask;
  __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(ones), _mm256_extracti128_si256(ones, 1));
  long long bytes = _mm_cvtsi128_si64(_mm_packs_epi16(words, words));
  memcpy(target, &bytes, count);
}

INLINE Vector choose(Bits mask, Vector a, Vector b) { return _mm256_blendv_ps(b, a, (Vector)mask); }
INLINE size_t count_at_most(Vector a, Vector b) {
  return (size_t)__builtin_popcount((unsigned)_mm256_movemask_ps((Vector)(a <= b)));
}
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vector square_root(Vector x) { return _mm256_sqrt_ps(x); }
static inline Vector greater_of(Vector a, Vector b) { return _mm256_max_ps(a, b); }
INLINE Vector lesser_of(Vector a, Vector b) { return _mm256_min_ps(a, b); }

INLINE Vector across_lanes(Vector x, Vector (*combine)(Vector, Vector)) {
  x = combine(x, _mm256_permute2f128_ps(x, x, 1));
  x = combine(x, _mm256_permute_ps(x, 0x4E));
  return combine(x, _mm256_permute_ps(x, 0xB1));
}

INLINE Quad lane_sums(Vector a, Vector b, Vector c, Vector d) {
  Vector ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
  Vector cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
  Vector all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
  return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

INLINE Bits load_halves(const uint16_t *source) {
  return (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)source));
}
INLINE Vector load_quads(const char *source, const size_t *offsets) {
  return (Vector)_mm256_loadu2_m128i((const void *)(source + offsets[4]),
                                     (const void *)(source + offsets[0]));
}
INLINE Vector interleave_low(Vector a, Vector b) { return _mm256_unpacklo_ps(a, b); }
INLINE Vector interleave_high(Vector a, Vector b) { return _mm256_unpackhi_ps(a, b); }

#endif
