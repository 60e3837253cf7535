/* What vector/ provides for one float dtype on one instruction set. Private to this folder. */
#ifndef HANSA_KERNELS_VARIANT_H
#define HANSA_KERNELS_VARIANT_H

#include "base/sizes.h"
#include "kernels/bins.h"
#include "kernels/convolution/methods.h"
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/reduce.h"
#include "kernels/softmax.h"

/* Scratch sizes hold for every variant, so they allow for the widest panel of columns. */
enum { WIDEST_PANEL = 64, PACKED_ELEMENTS = 32 * 1024 };
/* Of a product, on every variant. */
enum { TILE_ROWS = 6, SHALLOW_DEPTH = 20, FLIPPED_DEPTH = 1024 };
/* The most that a streamed product packs. The rows are a multiple of every variant's tile. */
enum { STREAM_ROWS = 264, STREAM_DEPTH = 288, STREAM_WIDEST_PANEL = 32 };

/* For functions whose constant arguments must reach their loops, to keep arrays in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* Adds a multiple of matrix[count, depth] times its transpose. */
typedef void GramKernel(double *out, const double *matrix, double scale, size_t count,
                        size_t depth);
/* Over a matrix of [rows, width]. */
typedef void MatrixKernel(size_t rows, size_t width, void *out, const void *input);
/* For the column of the table at which `bins` and `numbers` point. */
typedef void BinKernel(BinTable table, size_t edge_count, void *bins, const void *numbers,
                       const void *edges, void *scratch);
/* Writes that block of a key's numbers: see noise.h. */
enum { NORMAL_BLOCK = 128 };
typedef void NormalKernel(double *out, const unsigned char *key, uint64_t block, double deviation);
typedef void SoftmaxKernel(const Logits *shape, void *out, const void *logits);
typedef void LossKernel(const Logits *shape, const CrossEntropy *buffers);
typedef void ConvolutionKernel(const Window *window, void *out, const void *first,
                               const void *second, void *scratch);
typedef void WinogradKernel(const Convolution *call, const WinogradLayout *layout, void *scratch);
/* It reads the images, the values or both. */
typedef void PoolKernel(const Window *window, void *out, const void *images, const void *values);
/* out[j * out_stride + i] is element j of the row that starts offsets[i] bytes on, for every i
 * below `rows`. TRANSPOSED_ROWS fill the widest vector. It moves the bits as they are. */
enum { TRANSPOSED_ROWS = 16 };
typedef void TransposeKernel(size_t rows, size_t columns, void *out, size_t out_stride,
                             const void *input, const size_t *offsets);

typedef struct {
  ElementLoop *const *loops;       /* by function; NULL where the scalar loop serves */
  ProductKernel *product, *stream; /* the second is only for float32 */
  ProductKernel *shallow;          /* for a transposed left operand, up to SHALLOW_DEPTH */
  ProductKernel *flipped;          /* for a plain left operand and a transposed right one */
  GramKernel *gram;
  ReduceKernel *reduce;
  MatrixKernel *add_rows;    /* onto one row */
  MatrixKernel *fill_rows;   /* each with the bits of one number */
  MatrixKernel *sum_squares; /* of each row of float32, in float64 */
  BinKernel *find_bins;
  NormalKernel *normals;
  ElementLoop *widen;      /* float32 to float64 */
  ElementLoop *round_sums; /* of two float64, to float32 */
  SoftmaxKernel *softmax;
  LossKernel *cross_entropy;
  TransposeKernel *transpose;
  ConvolutionKernel *direct[3], *depthwise[3]; /* by ConvolutionResult */
  WinogradKernel *winograd;
  PoolKernel *max_pool, *max_pool_scatter, *max_pool_gather, *average_pool, *average_pool_gradient;
} Variant;

extern const Variant variant_portable, variant_avx2, variant_avx512, variant_float64;

/* For FLOAT. */
const Variant *variant_for(DType dtype);

#endif
