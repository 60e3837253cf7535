/* A vector of float64, for the few kernels that use one whatever the variant's own dtype. */
#ifndef HANSA_KERNELS_VECTOR_DOUBLES_H
#define HANSA_KERNELS_VECTOR_DOUBLES_H

#include "kernels/vector/vector.h"

typedef double Doubles __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(double))));

enum { DOUBLES = VECTOR_BYTES / sizeof(double) };

#if defined VARIANT_AVX512
#define MULTIPLY_ADD(a, b, c) _mm512_fmadd_pd(a, b, c)
#define SQUARE_ROOT(x) _mm512_sqrt_pd(x)
#elif defined VARIANT_AVX2
#define MULTIPLY_ADD(a, b, c) _mm256_fmadd_pd(a, b, c)
#define SQUARE_ROOT(x) _mm256_sqrt_pd(x)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define SQUARE_ROOT(x) ((Doubles){sqrt((x)[0]), sqrt((x)[1])})
#endif

#endif
