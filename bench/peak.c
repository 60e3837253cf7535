/* Prints one core's GFLOP/s on nothing but multiply-adds, with the instructions that Hansa uses. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "kernels/dispatch.h"

enum { CHAINS = 12, STEPS = 5 * 1000 * 1000, TURNS = 20 };

/* Gives the number of lanes. The compiler cannot drop what it must hand to the empty assembly. */
#define DEFINE_PROBE(name, Vector, lanes, multiply_add, kept_in)                                   \
  static int name(void) {                                                                          \
    Vector sums[CHAINS] = {0}, factor = {0};                                                       \
    __asm__ volatile("" : kept_in(factor));                                                        \
    for (int step = 0; step < STEPS; step++) {                                                     \
      _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                  \
        sums[i] = multiply_add(factor, factor, sums[i]);                                           \
        __asm__ volatile("" : kept_in(sums[i]));                                                   \
      }                                                                                            \
    }                                                                                              \
    return lanes;                                                                                  \
  }

#ifdef __x86_64__
#include <immintrin.h>
#define UNFUSED(a, b, c) _mm_add_ps(_mm_mul_ps(c, a), b)
DEFINE_PROBE(portable, __m128, 4, UNFUSED, "+x")
__attribute__((target("avx2,fma"))) DEFINE_PROBE(avx2, __m256, 8, _mm256_fmadd_ps, "+x")
    __attribute__((target("avx512f")))
    DEFINE_PROBE(avx512, __m512, 16, _mm512_fmadd_ps,
                 "+v") static int (*const probes[])(void) = {portable, avx2, avx512};
#else
#include <arm_neon.h>
#define FUSED(a, b, c) vfmaq_f32(c, a, b)
DEFINE_PROBE(portable, float32x4_t, 4, FUSED, "+w")
static int (*const probes[])(void) = {portable};
#endif

int main(void) {
  Error error = {0};
  if (!kernels_start(&error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  double best = 0;
  for (int turn = 0; turn < TURNS; turn++) {
    double start = clock_seconds(), lanes = probes[kernels_instruction_set()]();
    best = fmax(best, 2 * lanes * CHAINS * STEPS / (clock_seconds() - start));
  }
  printf("%.1f\n", best / 1e9);
  return 0;
}
