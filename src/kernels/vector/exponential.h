/* exp, log and tanh of each lane: libm's for float64, and series good to 4 ulp for float32. */
#ifndef HANSA_KERNELS_VECTOR_EXPONENTIAL_H
#define HANSA_KERNELS_VECTOR_EXPONENTIAL_H

#include "kernels/vector/vector.h"

#ifdef VARIANT_FLOAT64

/* Below this, exp is under the square root of the least normal number. */
#define NEGLIGIBLE_EXPONENT (-354.0)

INLINE Vector exponential(Vector x) { return (Vector){exp(x[0]), exp(x[1])}; }
INLINE Vector moderate_exponential(Vector x) { return exponential(x); }
INLINE Vector logarithm(Vector x) { return (Vector){log(x[0]), log(x[1])}; }
INLINE Vector hyperbolic_tangent(Vector x) { return (Vector){tanh(x[0]), tanh(x[1])}; }

#else

#define NEGLIGIBLE_EXPONENT (-43.0F)

/* log 2 in two parts. The first is short, so that its product with an exponent is exact. */
#define LOG_2_HIGH 0x1.62e4p-1F
#define LOG_2_LOW ((float)(M_LN2 - LOG_2_HIGH))

typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));

INLINE Vector power_of_two(Bits exponent) { return (Vector)(((Words)exponent + 127) << 23); }

/* Splits x into n log 2 + r, and gives n and exp(r) - 1. */
INLINE Vector split_exponential(Vector x, Bits *exponent) {
  const Vector rounder = splat(0x1.8p23F); /* adding it leaves a whole number in the low bits */
  Vector shifted = multiply_add(x, splat((float)M_LOG2E), rounder), n = shifted - rounder;
  *exponent = (Bits)((Words)shifted - (Words)rounder);
  Vector r = multiply_add(n, splat(-LOG_2_LOW), multiply_add(n, splat(-LOG_2_HIGH), x));
  Vector square = r * r;
  Vector series = multiply_add(r, splat(1.0F / 5040), splat(1.0F / 720));
  series = multiply_add(series, square, multiply_add(r, splat(1.0F / 120), splat(1.0F / 24)));
  series = multiply_add(series, square, multiply_add(r, splat(1.0F / 6), splat(1.0F / 2)));
  return multiply_add(series, square, r);
}

/* For x within 87 of 0, or NaN. */
INLINE Vector moderate_exponential(Vector x) {
  Bits exponent;
  Vector excess = split_exponential(x, &exponent), scale = power_of_two(exponent);
  return multiply_add(excess, scale, scale);
}

/* Lanes that underflow to 0 compute exp(0) instead, since underflow is slow on some machines. */
INLINE Vector exponential(Vector x) {
  Bits vanishes = x < -104.0F, exponent;
  Vector excess = split_exponential(choose(vanishes, splat(0), lesser_of(splat(89), x)), &exponent);
#ifdef VARIANT_AVX512
  Vector result = _mm512_scalef_ps(excess + 1, __builtin_convertvector(exponent, Vector));
#else
  Bits half = exponent >> 1;
  Vector result = (excess + 1) * power_of_two(half) * power_of_two(exponent - half);
#endif
  return choose(vanishes, splat(0), result);
}

INLINE Vector logarithm(Vector x) {
  Bits tiny = x < 0x1p-126F;
  Vector normal = x * choose(tiny, splat(0x1p23F), splat(1));
  /* x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2. */
  Bits exponent = (Bits)((Words)normal - (Words)splat((float)M_SQRT1_2)) >> 23;
  Vector f = (Vector)((Words)normal - ((Words)exponent << 23)) - 1;
  Vector n = __builtin_convertvector(exponent - (tiny & 23), Vector);
  /* log(1 + f) = 2 atanh(s), and 2s = f - sf. */
  Vector s = f / (f + 2), square = s * s;
  Vector series = multiply_add(square, splat(2.0F / 9), splat(2.0F / 7));
  series = multiply_add(series, square, splat(2.0F / 5));
  series = multiply_add(series, square, splat(2.0F / 3));
  Vector small = multiply_add(s, multiply_add(series, square, -f), n * LOG_2_LOW) + f;
  Vector result = multiply_add(n, splat(LOG_2_HIGH), small);
  result = choose(x < INFINITY, result, x);
  return choose(x <= 0, choose(x == 0, splat(-INFINITY), splat(NAN)), result);
}

INLINE Vector hyperbolic_tangent(Vector x) {
  Bits exponent;
  Vector excess = split_exponential(lesser_of(splat(20), 2 * absolute(x)), &exponent);
  Vector scale = power_of_two(exponent), grown = multiply_add(excess, scale, scale - 1);
  return with_sign_of(grown / (grown + 2), x);
}

#endif
#endif
