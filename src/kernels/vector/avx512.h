/* The primitives of vector.h, for AVX-512. */
#ifndef HANSA_KERNELS_VECTOR_AVX512_H
#define HANSA_KERNELS_VECTOR_AVX512_H

#include <immintrin.h>

typedef __mmask16 Part;

INLINE Part first_lanes(size_t count) { return (Part)((1U << count) - 1); }
INLINE Vector load_part(const Real *source, Part part) {
  return _mm512_maskz_loadu_ps(part, source);
}
INLINE Vector load_part_or(const Real *source, Part part, Vector rest) {
  return _mm512_mask_loadu_ps(rest, part, source);
}
INLINE void store_part(Real *target, Part part, Vector value) {
  _mm512_mask_storeu_ps(target, part, value);
}

INLINE Bits load_truths(const uint8_t *source, size_t count) {
  return -(Bits)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), source));
}
INLINE void store_truths(uint8_t *target, size_t count, Bits mask) {
  _mm_mask_storeu_epi8(target, first_lanes(count), _mm512_cvtepi32_epi8((__m512i)-mask));
}

INLINE Vector choose(Bits mask, Vector a, Vector b) {
  return (Vector)((mask & (Bits)a) | (~mask & (Bits)b));
}
INLINE size_t count_at_most(Vector a, Vector b) {
  return (size_t)__builtin_popcount(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ));
}
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vector square_root(Vector x) { return _mm512_sqrt_ps(x); }
static inline Vector greater_of(Vector a, Vector b) { return _mm512_max_ps(a, b); }
INLINE Vector lesser_of(Vector a, Vector b) { return _mm512_min_ps(a, b); }

INLINE Vector across_lanes(Vector x, Vector (*combine)(Vector, Vector)) {
  x = combine(x, _mm512_shuffle_f32x4(x, x, 0x4E));
  x = combine(x, _mm512_shuffle_f32x4(x, x, 0xB1));
  x = combine(x, _mm512_permute_ps(x, 0x4E));
  return combine(x, _mm512_permute_ps(x, 0xB1));
}

INLINE Quad lane_sums(Vector a, Vector b, Vector c, Vector d) {
  Vector ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
  Vector cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
  Vector all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
  __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

INLINE Bits load_halves(const uint16_t *source) {
  return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)source));
}
INLINE Vector load_quads(const char *source, const size_t *offsets) {
  __m512i all = _mm512_castsi128_si512(_mm_loadu_si128((const void *)(source + offsets[0])));
  all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(source + offsets[4])), 1);
  all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(source + offsets[8])), 2);
  return (Vector)_mm512_inserti32x4(all, _mm_loadu_si128((const void *)(source + offsets[12])), 3);
}
INLINE Vector interleave_low(Vector a, Vector b) { return _mm512_unpacklo_ps(a, b); }
INLINE Vector interleave_high(Vector a, Vector b) { return _mm512_unpackhi_ps(a, b); }

#endif
