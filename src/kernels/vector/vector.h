/* The vector type of the variant being compiled. Everything else in this folder is written once
 * over it. Arithmetic and comparisons are the compiler's own vector operators. */
#ifndef HANSA_KERNELS_VECTOR_VECTOR_H
#define HANSA_KERNELS_VECTOR_VECTOR_H

#include <math.h>
#include <string.h>

#include "kernels/variant.h"

#if defined VARIANT_AVX512
#define VARIANT(name) name##_avx512
#define VECTOR_BYTES 64
#elif defined VARIANT_AVX2
#define VARIANT(name) name##_avx2
#define VECTOR_BYTES 32
#elif defined VARIANT_FLOAT64
#define VARIANT(name) name##_float64
#define VECTOR_BYTES 16
#else
#define VARIANT(name) name##_portable
#define VECTOR_BYTES 16
#endif

#ifdef VARIANT_FLOAT64
typedef double Real;
typedef int64_t Whole;
#define WHOLE_MAX INT64_MAX
#else
typedef float Real;
typedef int32_t Whole;
#define WHOLE_MAX INT32_MAX
#endif

enum { LANES = VECTOR_BYTES / sizeof(Real) };

typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));
/* A comparison gives all ones or all zeros in each lane. */
typedef Whole Bits __attribute__((vector_size(VECTOR_BYTES)));
/* Four elements, whatever the width of a Vector. */
typedef Real Quad __attribute__((vector_size(4 * sizeof(Real))));

/* Hides where a pointer came from. A compiler would otherwise work out every address derived from
 * it ahead of the loop, and keep them all on the stack. */
#define OPAQUE(pointer) __asm__ volatile("" : "+r"(pointer))

/* Keeps a compiler from loading the value again for each multiplication that uses it. */
#ifdef __FMA__
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value) (void)(value)
#endif

typedef Real LooseVector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(Real))));

INLINE Vector load(const Real *source) { return *(const LooseVector *)source; }
INLINE void store(Real *target, Vector value) { *(LooseVector *)target = value; }
/* Subtracting zero, unlike adding it, keeps the sign of a zero. */
INLINE Vector splat(Real value) { return value - (Vector){0}; }

/* Each of these headers defines the same things:
 * - Part, first_lanes, load_part, store_part: the first 1 to LANES lanes. The rest load as 0, or
 *   as the last argument of load_part_or.
 * - load_truths, store_truths: a lane for each of 1 to LANES bools.
 * - choose(mask, a, b), multiply_add(a, b, c) and square_root.
 * - count_at_most(a, b), the number of lanes in which a <= b.
 * - greater_of(a, b) and lesser_of(a, b), which give b if either is NaN.
 * - across_lanes, which combines the lanes and gives the result in each.
 * - lane_sums, of four vectors at once.
 * For float32 they also define:
 * - load_halves, a lane for each 16-bit integer.
 * - load_quads, whose Quad i lies offsets[4 * i] bytes on.
 * - interleave_low and interleave_high, of one half of each Quad of two vectors. */
#if defined VARIANT_AVX512
#include "kernels/vector/avx512.h"
#elif defined VARIANT_AVX2
#include "kernels/vector/avx2.h"
#else
#include "kernels/vector/portable.h"
#endif

INLINE Bits is_nan(Vector x) { return x != x; } /* NOLINT(misc-redundant-expression) */
INLINE Vector absolute(Vector x) { return (Vector)((Bits)x & WHOLE_MAX); }
INLINE Vector with_sign_of(Vector size, Vector x) {
  return (Vector)((Bits)size | ((Bits)x & ~WHOLE_MAX));
}
static inline Vector add(Vector a, Vector b) { return a + b; }
/* These two let NaN through. */
static inline Vector maximum(Vector a, Vector b) { return choose(is_nan(a), a, greater_of(a, b)); }
static inline Vector minimum(Vector a, Vector b) { return choose(is_nan(a), a, lesser_of(a, b)); }

/* What each file gives to the variant's table. */
extern ElementLoop *const VARIANT(loops)[ELEMENT_FUNCTION_COUNT];
ProductKernel VARIANT(product), VARIANT(shallow), VARIANT(stream), VARIANT(flipped);
GramKernel VARIANT(gram);
ReduceKernel VARIANT(reduce);
MatrixKernel VARIANT(add_rows), VARIANT(fill_rows), VARIANT(sum_squares);
BinKernel VARIANT(find_bins);
NormalKernel VARIANT(normals);
ElementLoop VARIANT(widen), VARIANT(round_sums);
SoftmaxKernel VARIANT(softmax);
LossKernel VARIANT(cross_entropy);
ConvolutionKernel VARIANT(convolution), VARIANT(image_gradient), VARIANT(filter_gradient);
ConvolutionKernel VARIANT(depthwise), VARIANT(depthwise_image_gradient),
    VARIANT(depthwise_filter_gradient);
WinogradKernel VARIANT(winograd);
PoolKernel VARIANT(max_pool), VARIANT(max_pool_scatter), VARIANT(max_pool_gather);
PoolKernel VARIANT(average_pool), VARIANT(average_pool_gradient);
TransposeKernel VARIANT(transpose);

#endif
