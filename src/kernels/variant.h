/* What vector/ provides for one float dtype on one instruction set. Private to this folder. */
#ifndef HANSA_KERNELS_VARIANT_H
#define HANSA_KERNELS_VARIANT_H

#include "kernels/bins.h"
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/reduce.h"
#include "kernels/softmax.h"
#include "kernels/window.h"

/* Scratch sizes hold for every variant, so they allow for the widest panel of columns. */
enum { WIDEST_PANEL = 64, PACKED_ELEMENTS = 32 * 1024 };
/* Of a product, on every variant. */
enum { TILE_ROWS = 6 };
/* The most that a streamed product packs. The rows are a multiple of every variant's tile. */
enum { STREAM_ROWS = 264, STREAM_DEPTH = 288, STREAM_WIDEST_PANEL = 32 };

/* For functions whose constant arguments must reach their loops, to keep arrays in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
static inline size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

typedef void ProductKernel(const Product *product, void *out, const void *left, const void *right,
                           Scales scales, const void *addend, void *scratch);
/* Adds a multiple of matrix[count, depth] times its transpose. */
typedef void GramKernel(double *out, const double *matrix, double scale, size_t count,
                        size_t depth);
typedef void ReduceKernel(ReduceFunction function, AxisView view, void *out, const void *input);
/* For the column of the table at which `bins` and `numbers` point. */
typedef void BinKernel(BinTable table, size_t edge_count, void *bins, const void *numbers,
                       const void *edges, void *scratch);
typedef void SoftmaxKernel(const Logits *shape, void *out, const void *logits);
typedef void LossKernel(const Logits *shape, const CrossEntropy *buffers);
typedef void ConvolutionKernel(const Window *window, void *out, const void *first,
                               const void *second, void *scratch);
typedef void PoolKernel(const Window *window, void *out, const void *input);
typedef void MaximumKernel(const Window *window, void *out, const void *images, const void *values);

typedef struct {
  ConvolutionKernel *forward, *image_gradient, *filter_gradient;
} ConvolutionMethod;

typedef struct {
  ElementLoop *const *loops;       /* by function; NULL where the scalar loop serves */
  ProductKernel *product, *stream; /* the second is only for float32 */
  GramKernel *gram;
  ReduceKernel *reduce;
  BinKernel *find_bins;
  SoftmaxKernel *softmax;
  LossKernel *cross_entropy;
  ConvolutionMethod direct, depthwise, winograd;
  PoolKernel *max_pool, *average_pool, *average_pool_gradient;
  MaximumKernel *max_pool_scatter, *max_pool_gather;
} Variant;

extern const Variant variant_portable, variant_avx2, variant_avx512, variant_float64;

/* For FLOAT. */
const Variant *variant_for(DType dtype);

/* How a convolution takes its images and divides its scratch space. */
typedef struct {
  size_t at_once;             /* images */
  size_t padded[WINDOW_AXES]; /* the image with every pixel that a window reads */
  size_t taps;                /* elements under one window, in one group of channels */
  size_t run;                 /* how many of them at a time are neighbours in the image */
  size_t pixels;              /* of one output image */
  bool pads;
  size_t tap_table, window_table, pixel_table, filters, images, byte_count; /* offsets in bytes */
} ConvolutionLayout;

ConvolutionLayout convolution_layout(const Window *window);

/* WINOGRAD_CHANNELS bounds the channels on either side, and the tiles in a group. */
enum { WINOGRAD_PLANES = 16, WINOGRAD_CHANNELS = 256 };

/* WINOGRAD_PLANES matrices. The offset is in bytes, and the strides are in elements. */
typedef struct {
  size_t offset, stride, row_stride;
} Planes;

typedef struct {
  size_t tiles, group; /* in all, and taken at once */
  Planes inputs, outputs, filters;
  size_t outside, discard, turned, byte_count; /* offsets in bytes */
} WinogradLayout;

WinogradLayout winograd_layout(const Window *window);

#endif
