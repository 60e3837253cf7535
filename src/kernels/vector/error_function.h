/* erf of each lane: libm's for float64, and polynomials good to a few ulp for float32.
 * Their coefficients are least-squares fits of the relative error, at Chebyshev's nodes. */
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

/* erfc(x) exp(x^2), for x from 0 to 10.1. */
INLINE Vector scaled_complement(Vector x) {
  static const Real fit[] = {0.0132312179F, -0.0684530661F, 0.0461833775F, 0.0975561067F,
                             -0.102936F,    -0.17203714F,   0.145742461F,  0.558943391F,
                             0.687160969F,  0.510791361F};
  Vector t = 2 / (x + 2);
  return t * polynomial(t - 0.5F, fit, sizeof fit / sizeof *fit);
}

INLINE Vector error_function(Vector x) {
  /* erf(x) / x as a function of x^2, up to 1. */
  static const Real fit[] = {7.84725926e-05F, -0.000800818903F, 0.00518809911F, -0.0268536918F,
                             0.112835824F,    -0.37612626F,     1.12837911F};
  Vector size = lesser_of(splat(4), absolute(x)), square = size * size;
  Vector near = size * polynomial(square, fit, sizeof fit / sizeof *fit);
  Vector far = multiply_add(-moderate_exponential(-square), scaled_complement(size), splat(1));
  return with_sign_of(choose(size < 1, near, far), x);
}

#endif
#endif
