/* erf of each lane: libm's for float64, and polynomials good to a few ulp for float32.
 * Their coefficients are least-squares fits of the error in erf, at Chebyshev's nodes. */
#ifndef HANSA_KERNELS_VECTOR_ERROR_FUNCTION_H
#define HANSA_KERNELS_VECTOR_ERROR_FUNCTION_H

#include "kernels/vector/exponential.h"

#ifdef VARIANT_FLOAT64

INLINE Vector error_function(Vector x) { return (Vector){erf(x[0]), erf(x[1])}; }

#else

/* The highest power comes first. */
INLINE Vector polynomial(Vector x, const Real *coefficients, size_t count) {
  Vector sum = splat(coefficients[0]);
  _Pragma("GCC unroll 16") for (size_t i = 1; i < count; i++) sum =
      multiply_add(sum, x, splat(coefficients[i]));
  return sum;
}

INLINE Vector error_function(Vector x) {
  /* erf(x) / x as a function of x^2, up to 1. */
  static const Real fit[] = {7.84725926e-05F, -0.000800818903F, 0.00518809911F, -0.0268536918F,
                             0.112835824F,    -0.37612626F,     1.12837911F};
  /* log erfc(x) as a function of x - 1, from there up to 4. */
  static const Real tail[] = {0.000131959343F, -0.00159620517F, 0.00955531094F, -0.0412958041F,
                              -0.843169451F,   -2.63896275F,    -1.84960556F};
  Vector size = lesser_of(splat(4), absolute(x)), square = size * size;
  Vector near = size * polynomial(square, fit, sizeof fit / sizeof *fit);
  Vector far = 1 - moderate_exponential(polynomial(size - 1, tail, sizeof tail / sizeof *tail));
  return with_sign_of(choose(size < 1, near, far), x);
}

#endif
#endif
