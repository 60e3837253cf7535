/* Convolution and pooling over images stored [batch, depth, height, width, channels], in FLOAT. */
#ifndef HANSA_KERNELS_WINDOW_H
#define HANSA_KERNELS_WINDOW_H

#include "types/dtype.h"

/* A flat image has a depth of 1, and a line also has a height of 1. */
enum { DEPTH, HEIGHT, WIDTH, WINDOW_AXES };

/* Along each axis, tap t of output pixel p reads p * stride + t * dilation - padding. Whatever
 * falls outside the image, on any side, is padding. */
typedef struct {
  DType dtype;
  size_t batch, channels, out_channels, groups; /* pooling ignores the last two */
  size_t image[WINDOW_AXES], window[WINDOW_AXES], stride[WINDOW_AXES], dilation[WINDOW_AXES],
      padding[WINDOW_AXES], out[WINDOW_AXES];
} Window;

static inline size_t window_volume(const size_t sizes[WINDOW_AXES]) {
  return sizes[DEPTH] * sizes[HEIGHT] * sizes[WIDTH];
}

/* Filters are [depth, height, width, channels / groups, out_channels], and padding is zeros. Each
 * group of the outputs reads its own group of the channels. The result is the output, or else the
 * gradient of that tensor, and a cotangent then stands in the output's place. */
typedef enum { CONVOLUTION_IMAGES, CONVOLUTION_FILTERS, CONVOLUTION_OUTPUT } ConvolutionResult;

typedef struct {
  const Window *window;
  ConvolutionResult result;
  void *tensors[3]; /* by ConvolutionResult; only the result is written */
  bool adds;        /* only for the filters' gradient: adds it, times `scale`, to what is there */
  double scale;
} Convolution;

size_t convolution_scratch_bytes(const Window *window, ConvolutionResult result);
void convolution_run(const Convolution *call, void *scratch);
/* Whether it is only each pixel times one matrix. */
bool convolution_is_product(const Window *window);

/* Pooling takes flat images with no dilation. It skips padding, and every window holds at least one
 * real pixel. The first of equal maxima in row-major order is the one chosen, and NaN passes
 * through the maximum. */
void max_pool_run(const Window *window, void *out, const void *images);
/* Adds each cotangent at the place of its window's maximum; the rest of `out` is zeros. */
void max_pool_scatter(const Window *window, void *out, const void *images, const void *cotangent);
/* The adjoint of that: reads `values` at the place of each window's maximum. */
void max_pool_gather(const Window *window, void *out, const void *images, const void *values);
void average_pool_run(const Window *window, void *out, const void *images);
void average_pool_gradient(const Window *window, void *out, const void *cotangent);

#endif
